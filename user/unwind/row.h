/* What call frame information says at one address: how to find the caller's registers. */
#pragma once

#include "bpf/stacks.h"
#include "machine.h"
#include "unwind/eh_frame.h"

enum location_kind {
	LOCATION_UNCHANGED,
	LOCATION_UNDEFINED,
	LOCATION_AT_CFA,   /* In memory, at the CFA plus the offset. */
	LOCATION_IS_CFA,   /* The CFA plus the offset. */
	LOCATION_REGISTER, /* The register plus the offset. */
	LOCATION_AT_EXPRESSION,
	LOCATION_IS_EXPRESSION,
};

enum { MAX_EXPRESSION_BYTES = 32 };

struct location {
	enum location_kind kind;
	uint8_t register_number;
	uint8_t expression_size;
	union {
		int64_t offset;
		uint8_t expression[MAX_EXPRESSION_BYTES];
	};
};

struct unwind_row {
	struct location cfa;
	struct location registers[REGISTER_COUNT];
	bool is_signal_frame; /* Its caller was interrupted, and has made no call. */
	bool is_guessed;      /* The code has no unwind data, so this follows the frame pointer. */
};

extern const struct unwind_row unwind_root_row;

/* `module` is NULL for generated code. Returns false if the unwind data is damaged. */
bool unwind_row_find(struct module *module, uint64_t elf_address, struct unwind_row *row_out);

/* The rest is in user/arch/, for each CPU. */

/*
 * Whether that is a place that functions are made to return to without a call, and whose unwind
 * data does not say so: the end of a makecontext fiber, or of a signal handler.
 */
bool unwind_row_of_landing(const struct module *module, uint64_t elf_address,
			   struct unwind_row *row_out);
/* Leaves the row alone, unless that is well-known code which comes without unwind data. */
void unwind_row_of_known_code(const struct module *module, uint64_t elf_address,
			      struct unwind_row *row);
/* Gives REGISTER_PC its location. Returns false if the row has none for it. */
bool unwind_row_place_return_address(struct unwind_row *row, uint64_t return_column);
/* The row in the form that BPF can follow, where there is one. */
union frame_rule unwind_row_to_rule(const struct unwind_row *row);
