/* Looks for habits in a thread's calls, and estimates the time that each has cost. */
#include "analysis/profile/habits.h"

#include "analysis/profile/profiling.h"

enum {
	MIN_BATCH_LAUNCHES = 2,
	/* CUDA's and HIP's default streams, whose waits may cover others. */
	LAST_DEFAULT_STREAM = 2,
	MAX_UNMERGED_PARTS = 256,
	/* Slow for PCIe. What a copy takes beyond that was spent waiting for kernels. */
	COPY_BYTES_PER_NS = 4,
	/* A free that takes longer waits for kernels too. */
	PLAIN_FREE_NS = 1000000,
};

static void count_habit(const struct running_call *call, enum habit habit, uint64_t end_ns,
			struct habit_tally tally)
{
	/* Not from its start: the first wait may hold a compiler's whole run. */
	tally.span = (struct interval){ end_ns, end_ns };
	habit_tally_add(&call->site->habits[habit], &tally);
}

/* Once a wait has ended, no kernel before it can have taken longer than the batch's pace. */
static bool has_tiny_kernels(const struct batch *batch, uint64_t end_ns, bool has_waited)
{
	uint64_t elapsed_ns = time_between(batch->start_ns, end_ns);
	uint64_t pace_ns = elapsed_ns / batch->launches;
	bool has_small_grids = 2 * batch->small_launches > batch->launches;
	if (!has_waited)
		return has_small_grids && pace_ns <= SHORT_KERNEL_NS;
	bool has_kept_up = 2 * batch->launching_ns >= elapsed_ns;
	return pace_ns <= (has_small_grids || has_kept_up ? SHORT_KERNEL_NS : TINY_KERNEL_NS);
}

static void close_batch(struct batch *batch, uint64_t end_ns, bool has_waited)
{
	if (batch->launches >= MIN_BATCH_LAUNCHES && has_tiny_kernels(batch, end_ns, has_waited)) {
		vector_for_each(part, &batch->parts)
			habit_tally_add(&part->site->habits[HABIT_TINY_LAUNCH], &part->tally);
	}
	batch->parts.count = batch->merged_parts = 0;
	batch->launches = batch->small_launches = batch->launching_ns = 0;
}

static void merge_parts(struct batch *batch)
{
	struct hashmap firsts = { 0 };
	size_t count = 0;
	vector_for_each(part, &batch->parts) {
		struct habit_tally *first = hashmap_get(&firsts, (uintptr_t)part->site);
		if (first) {
			habit_tally_add(first, &part->tally);
			continue;
		}
		batch->parts.items[count] = *part;
		hashmap_put(&firsts, (uintptr_t)part->site, &batch->parts.items[count++].tally);
	}
	batch->parts.count = batch->merged_parts = count;
	hashmap_deinit(&firsts);
}

static void add_launch(struct profiled_thread *thread, const struct running_call *call,
		       uint64_t end_ns)
{
	struct batch *batch = &thread->batch;
	uint64_t before_ns = time_between(thread->last_end_ns, call->start_ns);
	if (batch->launches && (before_ns > LONG_HOST_NS || !call->launches_kernel))
		close_batch(batch, thread->last_launch_end_ns, false);
	thread->launches_since_wait++;
	thread->was_last_launch_direct = call->launches_kernel;
	thread->last_launch_end_ns = end_ns;
	thread->was_last_launch_a_repeat = thread->last_launch_site == call->site;
	thread->last_launch_site = call->site;
	thread->last_launch_stream = call->stream;
	thread->last_launch_work = call->work;
	if (!call->launches_kernel)
		return;

	uint64_t launching_ns = MIN(end_ns - call->start_ns, PLAIN_LAUNCH_NS);
	if (batch->launches++)
		launching_ns += MIN(before_ns, SHORT_KERNEL_NS);
	else
		batch->start_ns = call->start_ns;
	batch->small_launches += call->is_small;
	batch->launching_ns += launching_ns;
	if (batch->parts.count >= MAX_UNMERGED_PARTS + 2 * batch->merged_parts)
		merge_parts(batch);
	vector_push(&batch->parts,
		    (struct batch_part){ call->site,
					 { 1, 0, launching_ns, 1, { call->start_ns, end_ns } } });
}

static void note_drained(struct profiled_thread *thread, uint64_t end_ns)
{
	if (thread->batch.launches)
		close_batch(&thread->batch, end_ns, true);
	thread->launches_since_wait = thread->calls_since_wait = 0;
	thread->last_wait_end_ns = end_ns;
}

/* Without the time that it may have waited for kernels, seen or not. */
static uint64_t copy_cost_ns(const struct profiled_thread *thread, const struct running_call *copy,
			     uint64_t end_ns)
{
	bool may_have_waited = thread->launches_since_wait || copy->bytes <= TINY_COPY_BYTES ||
			       profiled_process_was_paused(thread->process, CATEGORY_LAUNCH);
	uint64_t most_ns =
		may_have_waited ? ROUND_TRIP_NS + copy->bytes / COPY_BYTES_PER_NS : UINT64_MAX;
	return MIN(time_between(copy->start_ns, end_ns), most_ns);
}

/* A program that keeps two steps in flight waits for the other queue, or for the earlier event. */
static bool waits_for_last_launch(const struct profiled_thread *thread,
				  const struct running_call *call)
{
	struct site *site = call->site;
	if (call->stream > LAST_DEFAULT_STREAM && thread->last_launch_stream)
		return call->stream == thread->last_launch_stream;
	if (call->awaited_work && thread->last_launch_work)
		return call->awaited_work >= thread->last_launch_work;
	/* Without device times, only the start of such a loop shows it: its launch runs twice. */
	if (site->waits_for_events && site->calls == 1)
		site->waits_for_earlier_launch =
			thread->launches_since_wait == 2 && thread->was_last_launch_a_repeat;
	return !site->waits_for_earlier_launch;
}

/*
 * The kernel's own time is not lost. Without the wait, the host code since the previous one would
 * have run beside a kernel, and the round trip would have been saved.
 */
static void add_wait(struct profiled_thread *thread, const struct running_call *call,
		     uint64_t end_ns)
{
	const struct running_call *copy = &thread->lone_copy;
	if (copy->site && !thread->launches_since_wait)
		count_habit(copy, HABIT_BLOCKING_COPY, end_ns,
			    (struct habit_tally){ 1, copy->bytes,
						  copy_cost_ns(thread, copy, end_ns), 2 });
	call->site->waits_for_launches += thread->launches_since_wait > 0;
	if (thread->launches_since_wait && !waits_for_last_launch(thread, call)) {
		close_batch(&thread->batch, end_ns, false);
		thread->launches_since_wait = thread->calls_since_wait = 0;
		return;
	}
	if (thread->launches_since_wait == 1 && thread->was_last_launch_direct) {
		uint64_t host_ns =
			thread->last_wait_end_ns
				? time_between(thread->last_wait_end_ns, thread->last_launch_end_ns)
				: 0;
		uint64_t wait_ns = end_ns - call->start_ns, saved_ns = host_ns + ROUND_TRIP_NS;
		count_habit(
			call, HABIT_WAIT_AFTER_LAUNCH, end_ns,
			(struct habit_tally){ 1, 0, MIN(wait_ns, saved_ns),
					      wait_ns < saved_ns ? 1 : thread->calls_since_wait });
	}
	note_drained(thread, end_ns);
}

static bool add_copy(struct profiled_thread *thread, const struct running_call *call,
		     uint64_t end_ns)
{
	uint64_t lost_ns = copy_cost_ns(thread, call, end_ns), bytes = call->bytes;
	bool is_tiny = call->has_bytes && bytes <= TINY_COPY_BYTES;
	/* Libraries clear a few bytes before many a kernel, and nobody can pack those. */
	if (is_tiny && call->direction == DIRECTION_FILL && !call->is_blocking)
		return false;
	if (is_tiny && thread->was_last_tiny_copy)
		lost_ns += MIN(time_between(thread->last_end_ns, call->start_ns), ROUND_TRIP_NS);
	if (is_tiny || call->is_blocking)
		count_habit(call, is_tiny ? HABIT_TINY_COPY : HABIT_BLOCKING_COPY, end_ns,
			    (struct habit_tally){ 1, bytes, lost_ns, 1 });
	if (call->is_blocking)
		note_drained(thread, end_ns);
	else if (!is_tiny && thread->calls_since_wait == 1 &&
		 call->direction < DIRECTION_DEVICE_TO_DEVICE)
		thread->lone_copy = *call;
	return is_tiny;
}

/* A pool that warms up frees nothing between its allocations. */
static void add_memory_call(struct profiled_thread *thread, const struct running_call *call,
			    uint64_t end_ns)
{
	struct site *site = call->site;
	uint64_t duration_ns = end_ns - call->start_ns, *frees = &thread->process->frees;
	if (site->is_asynchronous)
		return;
	if (site->category == CATEGORY_FREE) {
		++*frees;
		count_habit(call, HABIT_REALLOCATION, end_ns,
			    (struct habit_tally){ 1, 0, MIN(duration_ns, PLAIN_FREE_NS),
						  duration_ns > 0 });
		return;
	}
	if (site->calls > 1 && *frees != site->frees_before)
		count_habit(call, HABIT_REALLOCATION, end_ns,
			    (struct habit_tally){ 1, call->bytes, duration_ns, 1 });
	site->frees_before = *frees;
}

static bool is_inside_copy(const struct profiled_thread *thread)
{
	vector_for_each(open, &thread->open) {
		if (open->site && open->site->category == CATEGORY_COPY)
			return true;
	}
	return false;
}

void habits_add_call(struct profiled_thread *thread, const struct running_call *call,
		     uint64_t end_ns)
{
	if (call->is_captured || call->is_under_way || call->site->only_records ||
	    is_inside_copy(thread))
		return;
	enum category category = call->site->category;
	thread->calls_since_wait++;
	thread->submissions += category == CATEGORY_LAUNCH || category == CATEGORY_COPY;
	if (category == CATEGORY_LAUNCH)
		add_launch(thread, call, end_ns);
	else if (category == CATEGORY_SYNC)
		add_wait(thread, call, end_ns);
	else if (category == CATEGORY_ALLOC || category == CATEGORY_FREE)
		add_memory_call(thread, call, end_ns);
	thread->lone_copy.site = NULL;
	if (category != CATEGORY_SYNC)
		thread->was_last_tiny_copy =
			category == CATEGORY_COPY && add_copy(thread, call, end_ns);
	thread->last_end_ns = end_ns;
}

void habits_end_thread(struct profiled_thread *thread)
{
	if (thread->batch.launches)
		close_batch(&thread->batch, thread->last_launch_end_ns, false);
}
