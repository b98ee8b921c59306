#include "capture/overhead.h"

#include "base/clock.h"
#include "runtimes/catalog.h"

static uint64_t cost_of_hit(unsigned int flags, const struct probe_costs *costs)
{
	return costs->entry_ns + (flags & RECORD_STEPPED ? costs->step_ns : 0) +
	       (flags & RECORD_TIMED ? costs->return_ns : 0);
}

static uint64_t cost_of_stack(const struct entry_record *entry, const struct probe_costs *costs)
{
	size_t first = catalog_probe(entry->header.probe)->spec.value_words;
	if (entry->word_count == first)
		return 0;
	struct stack_head head;
	memcpy(&head, &entry->words[first], sizeof(head));
	const struct stack_copy *copy = (const void *)&entry->words[first + 1];
	uint64_t native_ns = head.native_end == STACK_COPIED ? copy->took_ns
							     : head.native_words * costs->frame_ns;
	return native_ns + (entry->word_count - first - 1 - head.native_words) * costs->read_ns;
}

void overhead_charge(struct thread_overhead *overhead, const struct record_header *record,
		     const struct probe_costs *costs, bool declines_returns)
{
	if (record->type == RECORD_ENTRY) {
		overhead->cost_ns += cost_of_hit(record->flags, costs) +
				     cost_of_stack((const void *)record, costs);
	} else if (record->type == RECORD_RETURN || record->type == RECORD_LAYER) {
		const struct lower_layer *lower = &((const struct return_record *)record)->lower;
		unsigned int flags = lower->flags & (declines_returns ? ~RECORD_TIMED : ~0);
		overhead->cost_ns += lower->count * cost_of_hit(flags, costs);
	}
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
