/*
 * The nanoseconds at which a thread starts to run on each CPU. Perfetto takes two starts at one of
 * them for an error, and threads' states are written in no common order.
 */
#pragma once

#include "base/hashmap.h"

/* A zeroed one is empty. To bound memory, it keeps only those taken last: 16,000 or more. */
struct cpu_moments {
	struct hashmap recent, older; /* How far on from each a search should go. */
	uint64_t latest_ns;	      /* That was wanted. */
};

void cpu_moments_deinit(struct cpu_moments *moments);
/* Takes `count` free ones in a row, at `wanted_ns` or soon after. Returns the first. */
uint64_t cpu_moments_take(struct cpu_moments *moments, unsigned int cpu, uint64_t wanted_ns,
			  unsigned int count);
