/* What call frame information says at one address: how to find the caller's registers. */
#pragma once

#include "bpf/stacks.h"
#include "unwind/eh_frame.h"

/* DWARF's numbers on x86-64. */
enum dwarf_register {
	REGISTER_BX = 3,
	REGISTER_BP = 6,
	REGISTER_SP = 7,
	REGISTER_R12 = 12,
	REGISTER_R13,
	REGISTER_R14,
	REGISTER_R15,
	REGISTER_PC,
	REGISTER_COUNT,
};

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

/* `module` is NULL for generated code. Returns false if the unwind data is damaged. */
bool unwind_row_find(struct module *module, uint64_t elf_address, struct unwind_row *row_out);
/* Whether that is where glibc has the function of a makecontext return to. */
bool unwind_row_of_fiber_root(const struct module *module, uint64_t elf_address,
			      struct unwind_row *row_out);

/* The row in the form that BPF can follow, where there is one. */
union frame_rule unwind_row_to_rule(const struct unwind_row *row);
