/*
 * Durations, kept for their percentiles. Those are exact while the values fit a budget that all
 * sets share. After that, a large set keeps only a histogram, which is right to 0.4%.
 */
#pragma once

#include <stdint.h>

#include "base/vector.h"

/* A zeroed one is empty. */
struct durations {
	uint64_t count, total_ns, longest_ns;
	VECTOR(uint32_t) values;
	uint64_t *histogram; /* Or NULL. With one, the set keeps no values. */
	VECTOR(uint64_t) long_values;
};

typedef VECTOR(const struct durations *) durations_vector;

struct spread {
	uint64_t count, total_ns, longest_ns;
	uint64_t p50_ns, p99_ns; /* By the nearest rank. */
	bool is_approximate;
};

void durations_deinit(struct durations *durations);
/* `room` counts down the values that may still be kept. With NULL, only totals are. */
void durations_add(struct durations *durations, uint64_t duration_ns, int64_t *room);
/* Of all parts together. Each was given a `room`. */
struct spread durations_spread(const durations_vector *parts);
