/* Estimates what the probes cost each thread, from its traps and their measured price. */
#pragma once

#include "capture/experiment.h"
#include "runtimes/catalog.h"

struct record_cost {
	const struct probe *probe; /* NULL if the record shows no cost. */
	uint64_t probes_ns, stack_ns;
};

struct overhead_span {
	uint64_t cost_ns;
	uint64_t first_ns, last_ns;
};

struct thread_overhead {
	struct overhead_span whole; /* From its first call to its last. */
	uint64_t period_cost_ns;
	double pace_excess; /* 0.3 if its probes now cost 30% more than their prices. */
};

struct busiest_thread {
	int tid;      /* 0 if no thread has made a call. */
	double share; /* Of its time, from 0 to 1. */
};

/* A busy sibling core or a lower clock changes the cost by a third, from one moment to the next. */
void overhead_follow_pace(struct thread_overhead *overhead, const struct pace_record *record,
			  const struct probe_costs *costs);
struct record_cost overhead_of(const struct thread_overhead *overhead,
			       const struct record_header *record,
			       const struct proven_programs *proven);
void overhead_charge(struct thread_overhead *overhead, const struct record_cost *cost,
		     uint64_t time_ns);
/* Makes the thread the busiest, if it is. */
void overhead_compare(const struct overhead_span *span, int tid, uint64_t recorded_ns,
		      struct busiest_thread *busiest);
/* What following a thread on and off the CPU has cost it. */
uint64_t overhead_of_following(const struct host_totals *totals, const struct probe_costs *costs);
