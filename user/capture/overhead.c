#include "capture/overhead.h"

#include "base/clock.h"

void overhead_charge(struct thread_overhead *overhead, const struct record_header *record,
		     const struct probe_costs *costs, bool declines_returns)
{
	overhead->cost_ns += costs->entry_ns;
	if (record->flags & RECORD_STEPPED)
		overhead->cost_ns += costs->step_ns;
	if (record->flags & RECORD_TIMED && !(record->type == RECORD_LAYER && declines_returns))
		overhead->cost_ns += costs->return_ns;
	if (!overhead->first_ns)
		overhead->first_ns = record->time_ns;
	overhead->last_ns = record->time_ns;
}

void overhead_compare(const struct thread_overhead *overhead, int tid, uint64_t recorded_ns,
		      struct busiest_thread *busiest)
{
	/* A few calls in a row are no reason for alarm, so a burst is spread over a second. */
	uint64_t active_ns =
		MAX(overhead->last_ns - overhead->first_ns, MIN(recorded_ns, NS_PER_S));
	double share = (double)overhead->cost_ns / (double)MAX(active_ns, overhead->cost_ns + 1);
	if (share > busiest->share)
		*busiest = (struct busiest_thread){ tid, share };
}
