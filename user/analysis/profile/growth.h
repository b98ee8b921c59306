/*
 * Tells a leak from a pool that warms up, by the least memory that was live in each part of a run.
 * The parts count steps and not time, so that a slow start or a pause hides nothing.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { GROWTH_PARTS = 64 };

/* A zeroed one is empty. */
struct growth {
	uint64_t steps;
	unsigned int part_bits; /* A part has 2 to this power of steps. */
	struct growth_part {
		uint64_t least_bytes, start_ns;
	} parts[GROWTH_PARTS];
};

struct growth_rate {
	uint64_t bytes, duration_ns;
};

void growth_step(struct growth *growth, uint64_t time_ns, uint64_t live_bytes);
/* True if it rose through the whole run, and was not levelling off at the end. */
bool growth_is_steady(const struct growth *growth, struct growth_rate *rate_out);
