/* Decides where each piece goes in a merged trace: in time, and among processes and devices. */
#pragma once

#include "convert/pieces.h"

/* From the start of the earliest input. */
struct time_range {
	uint64_t from_ns, to_ns; /* The latter is UINT64_MAX if it is open. */
};

/* One boot of one host, as far as the pieces say. */
struct machine {
	const struct piece *first;
	char *place; /* What people know it by. */
};

/* A zeroed one is empty. */
struct plan {
	piece_vector pieces; /* At the end, in the order in which they are to be played. */
	VECTOR(struct machine) machines;
	uint64_t start_ns, end_ns;
	uint64_t epoch_ns; /* Of the start; 0 if unknown. */
};

void plan_deinit(struct plan *plan);
/* Drops the pieces that lie outside the range, and warns of those that do not fit together. */
struct error *plan_make(struct plan *plan, struct time_range range);

/* Two of its steps, once the times are known. */
struct error *plan_processes(struct plan *plan);
struct error *plan_devices(struct plan *plan);

/* Whether the two are gpuobs's own recordings of one boot. */
bool pieces_share_boot(const struct piece *a, const struct piece *b);
/* For how long both were recording. */
uint64_t pieces_overlap_ns(const struct piece *a, const struct piece *b);
