/* Makes frames of the spots of a perf script: by the binary, or else by what perf has written. */
#pragma once

#include "formats/perf_script/binaries.h"
#include "symbols/symbolizer.h"

/* One address in one mapping. */
struct named_code {
	uint64_t address; /* In the process, as far as it is known. */
	const struct script_mapping *mapping;
	/* From namer_settle on. */
	struct frame *frames; /* Innermost first. */
	size_t count;
	struct frame branch_end;

	/* The rest is for namer.c. */
	bool is_exact;
	struct lookup *function, *source;
	place_vector written; /* What perf says. */
	bool has_written_offset;
	uint32_t written_offset;
};

struct namer {
	const struct script_processes *processes;
	struct binaries binaries;
	struct symbolizer *symbolizer; /* NULL until a binary is found. */
	struct hashmap codes, lookups, unplaced;
	VECTOR(struct named_code *) unsettled;
	size_t bytes;
};

void namer_init(struct namer *namer, const struct script_processes *processes, struct input *input);
void namer_deinit(struct namer *namer);

/*
 * The spots have one address, and all but the last are inlined. That is a return address unless
 * `is_exact`. The result lasts until namer_trim.
 */
const struct named_code *namer_ask(struct namer *namer, int pid, const struct spot *spots,
				   size_t count, bool is_exact);
/* Waits for the symbols of all that was asked. */
void namer_settle(struct namer *namer);
/* Forgets all if it has become much. */
void namer_trim(struct namer *namer);
