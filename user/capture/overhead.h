/* Estimates what the probes cost each thread, from its traps and their measured price. */
#pragma once

#include "capture/experiment.h"

struct thread_overhead {
	uint64_t cost_ns;
	uint64_t first_ns, last_ns;
};

struct busiest_thread {
	int tid;      /* 0 if no thread has made a call. */
	double share; /* Of its time, from 0 to 1. */
};

/* `declines_returns` says that a lower layer pays for no return probe. */
void overhead_charge(struct thread_overhead *overhead, const struct record_header *record,
		     const struct probe_costs *costs, bool declines_returns);
/* Makes the thread the busiest, if it is. */
void overhead_compare(const struct thread_overhead *overhead, int tid, uint64_t recorded_ns,
		      struct busiest_thread *busiest);
