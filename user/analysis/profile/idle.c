/*
 * Finds the gaps between a device's pieces of work, and charges each to what the thread did
 * meanwhile that submitted the next piece. Work is held back until its order is sure.
 */
#include "analysis/profile/habits.h"
#include "analysis/profile/profiling.h"

void idle_add_work(struct profile *profile, uint64_t start_ns, const struct device_work *work)
{
	struct profiling *state = profile->state;
	struct profiled_process *process = profile_process(profile, work->pid);
	profile->times_devices = true;
	process->work_count++;
	process->work_ns += work->duration_ns;
	profiled_process_note_device(process, work->device);
	if (work->is_kernel) {
		struct profile_row wanted = { .kernel = work->kernel, .has_kernel = true };
		durations_add(&profiled_process_row(process, wanted, &state->row_room)->durations,
			      work->duration_ns, state->options.duration_room);
	}
	vector_push(&state->work, (struct timed_work){ start_ns, start_ns + work->duration_ns,
						       work->id, work->device, work->pid });
}

void idle_add_submission(struct profile *profile, int tid, const struct running_call *call,
			 const struct call_args *args)
{
	for (int number = NUMBER_WORK; number <= NUMBER_LAST_WORK; number++) {
		if (!args_have(args, number))
			continue;
		profile->times_devices = true;
		vector_push(&profile->state->submitted,
			    (struct submitted_work){ args->numbers[number], call->start_ns,
						     call->site, tid });
	}
}

static struct site *nowhere(struct profile *profile, struct profiled_process *process)
{
	return profile_site(profile, process, NULL, NULL, CATEGORY_OTHER);
}

struct charging {
	const struct profiled_thread *thread;
	struct site *nowhere;
	uint64_t half_overhead_ns; /* Each call has about half inside it, and half before it. */
};

static void charge(struct site *site, enum idle_cause cause, struct interval span, uint64_t idle_ns,
		   bool is_long)
{
	site->idle_ns[cause] += idle_ns;
	/* Starvation is a finding of its own. */
	if (is_long && cause > (enum idle_cause)OFF_CPU_QUOTA && cause != IDLE_IN_PROBES)
		habit_tally_add(&site->habits[HABIT_LATE_WORK],
				&(struct habit_tally){ site->habits[HABIT_LATE_WORK].span.end_ns !=
							       span.end_ns,
						       0, idle_ns, 0, span });
}

static uint64_t without_probes(const struct charging *charging, uint64_t idle_ns)
{
	uint64_t probes_ns = MIN(idle_ns, charging->half_overhead_ns);
	charging->nowhere->idle_ns[IDLE_IN_PROBES] += probes_ns;
	return idle_ns - probes_ns;
}

static void charge_host_code(const struct charging *charging, struct interval span,
			     struct site *next_call)
{
	const stretch_vector *off_cpu = &charging->thread->off_cpu;
	const stretch_vector *samples = &charging->thread->samples;
	uint64_t left_ns = time_between(span.start_ns, span.end_ns);
	bool is_long = left_ns >= LONG_HOST_NS;
	for (size_t i = vector_count_up_to(off_cpu, end_ns, span.start_ns);
	     i < off_cpu->count && off_cpu->items[i].start_ns < span.end_ns; i++) {
		const struct stretch *off = &off_cpu->items[i];
		uint64_t off_ns =
			interval_overlap(span, (struct interval){ off->start_ns, off->end_ns });
		off_ns = MIN(off_ns, left_ns);
		charge(off->site, off->cause, span, off_ns, is_long);
		left_ns -= off_ns;
	}
	left_ns = without_probes(charging, left_ns);
	is_long = left_ns >= LONG_HOST_NS;

	size_t first = vector_count_up_to(samples, end_ns, span.start_ns);
	size_t after = vector_count_up_to(samples, end_ns, span.end_ns);
	if (first >= after)
		charge(next_call, IDLE_BEFORE_CALL, span, left_ns, is_long);
	for (size_t i = first; i < after; i++) {
		uint64_t part_ns = left_ns / (after - i);
		charge(samples->items[i].site, IDLE_SAMPLED, span, part_ns, is_long);
		left_ns -= part_ns;
	}
}

static void charge_thread(const struct charging *charging, struct interval gap,
			  const struct submitted_work *submitted)
{
	const stretch_vector *calls = &charging->thread->calls;
	uint64_t at_ns = gap.start_ns;
	size_t i = vector_count_up_to(calls, end_ns, at_ns);
	/* What came before the oldest call that it remembers may have been other calls. */
	if (!i && calls->count && calls->items[0].start_ns > charging->thread->span.start_ns) {
		at_ns = MAX(at_ns, MIN(calls->items[0].start_ns, gap.end_ns));
		charging->nowhere->idle_ns[IDLE_UNKNOWN] += at_ns - gap.start_ns;
	}
	for (; i < calls->count && calls->items[i].start_ns <= submitted->start_ns &&
	       at_ns < gap.end_ns;
	     i++) {
		const struct stretch *call = &calls->items[i];
		uint64_t start_ns = MAX(at_ns, MIN(call->start_ns, gap.end_ns));
		if (start_ns > at_ns)
			charge_host_code(charging, (struct interval){ at_ns, start_ns },
					 call->site);
		at_ns = MAX(start_ns, MIN(call->end_ns, gap.end_ns));
		call->site->idle_ns[IDLE_IN_CALL] += without_probes(charging, at_ns - start_ns);
	}
	if (at_ns >= submitted->start_ns)
		submitted->site->idle_ns[IDLE_SUBMITTED] += gap.end_ns - at_ns;
	else
		charging->nowhere->idle_ns[IDLE_UNKNOWN] += gap.end_ns - at_ns;
}

static void charge_gap(struct profile *profile, struct interval gap, const struct timed_work *next)
{
	struct profiling *state = profile->state;
	struct profiled_process *process = profile_process(profile, next->pid);
	uint64_t untimed_ns = coverage_within(&state->unobserved[GAP_OF_DEVICE_TIMES], gap);
	uint64_t idle_ns = gap.end_ns - gap.start_ns - untimed_ns;
	profile->devices[next->device]->unobserved_ns += untimed_ns;
	process->idle_ns += idle_ns;

	size_t after = vector_count_up_to(&state->submitted, id, next->id);
	const struct submitted_work *submitted = after ? &state->submitted.items[after - 1] : NULL;
	struct charging charging = {
		submitted && submitted->id == next->id
			? hashmap_get(&state->threads, submitted->tid)
			: NULL,
		nowhere(profile, process),
		(uint64_t)(profiled_process_call_overhead_ns(process) / 2),
	};
	if (!charging.thread || charging.thread->process != process || untimed_ns ||
	    coverage_within(&process->unobserved, gap) ||
	    coverage_within(&state->unobserved_in_all, gap))
		charging.nowhere->idle_ns[IDLE_UNKNOWN] += idle_ns;
	else
		charge_thread(&charging, gap, submitted);
}

static void settle(struct profile *profile, const struct timed_work *work)
{
	struct profiled_device *device = profile_device(profile, work->device);
	struct interval *span = &device->work_span;
	if (!device->work_count++)
		*span = (struct interval){ work->start_ns, work->start_ns };
	device->has_late_work |= work->start_ns < device->last_start_ns;
	device->last_start_ns = work->start_ns;
	if (work->start_ns > span->end_ns)
		charge_gap(profile, (struct interval){ span->end_ns, work->start_ns }, work);
	device->busy_ns += time_between(MAX(work->start_ns, span->end_ns), work->end_ns);
	span->end_ns = MAX(span->end_ns, work->end_ns);
}

static int compare_work(const void *left, const void *right)
{
	const struct timed_work *a = left, *b = right;
	return COMPARE(a->start_ns, b->start_ns);
}

static int compare_submitted(const void *left, const void *right)
{
	const struct submitted_work *a = left, *b = right;
	return COMPARE(a->id, b->id);
}

#define SORT_UNLESS_SORTED(vector, compare)                                                        \
	for (size_t i = 1; i < (vector)->count; i++) {                                             \
		if (compare(&(vector)->items[i - 1], &(vector)->items[i]) > 0) {                   \
			vector_sort(vector, compare);                                              \
			break;                                                                     \
		}                                                                                  \
	}

/* The earliest gap that the work which is left can end. */
static uint64_t first_open_gap_ns(const struct profile *profile)
{
	uint64_t first_ns = UINT64_MAX;
	vector_for_each(work, &profile->state->work) {
		const struct profiled_device *device = profile->devices[work->device];
		first_ns = MIN(first_ns, device && device->work_count ? device->work_span.end_ns
								      : work->start_ns);
	}
	return profile->state->work.count ? first_ns : 0;
}

uint64_t idle_settle(struct profile *profile, size_t count)
{
	struct profiling *state = profile->state;
	SORT_UNLESS_SORTED(&state->work, compare_work)
	SORT_UNLESS_SORTED(&state->submitted, compare_submitted)
	for (size_t i = 0; i < count; i++)
		settle(profile, &state->work.items[i]);
	vector_erase(&state->work, 0, count);

	uint64_t first_id = UINT64_MAX;
	vector_for_each(work, &state->work)
		first_id = MIN(first_id, work->id);
	size_t used = state->work.count && first_id
			      ? vector_count_up_to(&state->submitted, id, first_id - 1)
			      : 0;
	/* Another stream's work can be submitted long before it runs. */
	used -= MIN(used, state->work.count);
	vector_erase(&state->submitted, 0, used);
	return first_open_gap_ns(profile);
}
