#include "top/activity.h"

#include "base/clock.h"
#include "top/thread_tally.h"

/* A longer time between two pauses is no window of the same run. */
#define LONGEST_WINDOW_NS NS_PER_S

struct memory_level {
	int source; /* A device, or the negative id of a track of live bytes. */
	uint64_t bytes;
};

struct process {
	struct row_process *shown;
	bool has_exited, has_called;
	VECTOR(struct memory_level) memory;
	/* The first of its latest run of pauses has no window before it to be estimated from. */
	struct interval first_pause;
	uint64_t last_window_ns;
	/* Gathered from its threads when an interval is taken. */
	double sums[CALL_MEASURES];
	bool is_partial[CALL_MEASURES];
	struct hashmap launches; /* By a kernel's hash. */
	uint64_t top_launches;
	const struct kernel *top_kernel;
	bool has_estimate;
	bool has_more; /* For the next interval. */
};

struct known_gap {
	uint64_t id;
	int pid;
	struct interval span; /* Ends at UINT64_MAX while it is open. */
	unsigned int paused_categories;
	char *reason; /* NULL for a pause. */
};

struct activity {
	struct interval interval;
	struct hashmap processes;  /* By pid. */
	struct hashmap threads;	   /* By tid. */
	struct hashmap track_pids; /* Of the tracks of a device's live bytes. */
	VECTOR(struct known_gap) gaps;
};

struct activity *activity_create(struct interval first)
{
	struct activity *activity = NEW(struct activity);
	activity->interval = first;
	return activity;
}

static void destroy_process(struct process *process)
{
	row_process_release(process->shown);
	vector_deinit(&process->memory);
	hashmap_deinit(&process->launches);
	free(process);
}

void activity_destroy(struct activity *activity)
{
	if (!activity)
		return;
	hashmap_for_each(entry, &activity->processes)
		destroy_process(entry->value);
	hashmap_deinit(&activity->processes);
	hashmap_for_each(entry, &activity->threads)
		thread_tally_deinit(entry->value);
	hashmap_free_all(&activity->threads);
	hashmap_deinit(&activity->track_pids);
	vector_for_each(gap, &activity->gaps)
		free(gap->reason);
	vector_deinit(&activity->gaps);
	free(activity);
}

static struct process *process_of(struct activity *activity, int pid)
{
	struct process *process = hashmap_get(&activity->processes, pid);
	if (!process) {
		process = NEW(struct process);
		process->shown = NEW(struct row_process);
		*process->shown = (struct row_process){ .references = 1, .pid = pid };
		hashmap_put(&activity->processes, pid, process);
	}
	return process;
}

void activity_include(struct activity *activity, int pid)
{
	process_of(activity, pid);
}

static void describe(struct activity *activity, const struct thread_info *info)
{
	row_process_describe(process_of(activity, info->pid)->shown, info->process_name,
			     info->labels);
}

static void add_call(struct activity *activity, const struct event *event)
{
	const struct call *call = event->call;
	if (call->tid < 0)
		return;
	struct thread_tally *thread = hashmap_get(&activity->threads, call->tid);
	if (!thread) {
		thread = NEW(struct thread_tally);
		hashmap_put(&activity->threads, call->tid, thread);
	}
	if (thread->pid != call->pid)
		process_of(activity, call->pid)->has_called = true;
	thread->pid = call->pid;
	thread->has_ended = false;
	thread_tally_add(thread, event, activity->interval);
}

static void pass_to_thread(struct activity *activity, int tid, const struct event *event)
{
	struct thread_tally *thread = hashmap_get(&activity->threads, tid);
	if (thread && event->kind == EVENT_THREAD_END) {
		thread->has_ended = true;
		thread->open.count = 0;
	} else if (thread) {
		if (event->kind == EVENT_ESTIMATE)
			thread->estimated_until_ns =
				MAX(thread->estimated_until_ns,
				    process_of(activity, thread->pid)->first_pause.start_ns);
		thread_tally_add(thread, event, activity->interval);
	}
}

/* 0 bytes take the source away. */
static void set_memory(struct activity *activity, int pid, struct memory_level level)
{
	struct process *process = pid ? hashmap_get(&activity->processes, pid) : NULL;
	if (!process && pid && level.bytes)
		process = process_of(activity, pid);
	if (!process)
		return;
	for (size_t i = process->memory.count; i--;) {
		if (process->memory.items[i].source == level.source)
			vector_erase(&process->memory, i, 1);
	}
	if (level.bytes)
		vector_push(&process->memory, level);
}

static void set_live_bytes(struct activity *activity, int track, uint64_t bytes)
{
	set_memory(activity, (int)hashmap_get_number(&activity->track_pids, track),
		   (struct memory_level){ track, bytes });
}

static void note_pause(struct activity *activity, const struct known_gap *gap)
{
	struct process *process = gap->reason ? NULL : hashmap_get(&activity->processes, gap->pid);
	if (!process)
		return;
	bool is_open = gap->span.end_ns == UINT64_MAX;
	if (is_open ? gap->span.start_ns > process->last_window_ns + LONGEST_WINDOW_NS
		    : gap->span.start_ns == process->first_pause.start_ns)
		process->first_pause = gap->span;
	if (!is_open)
		process->last_window_ns = gap->span.end_ns;
}

static void add_gap(struct activity *activity, const struct event *event)
{
	const struct gap *gap = event->gap;
	if (gap->subject != GAP_OF_CALLS)
		return;
	if (event->kind == EVENT_GAP_BEGIN) {
		vector_push(&activity->gaps,
			    (struct known_gap){ gap->id,
						gap->pid,
						{ event->time_ns, UINT64_MAX },
						gap->paused_categories,
						gap->paused ? NULL : must_strdup(gap->reason) });
		note_pause(activity, &activity->gaps.items[activity->gaps.count - 1]);
		return;
	}
	for (size_t i = activity->gaps.count; i--;) {
		if (activity->gaps.items[i].id == gap->id) {
			activity->gaps.items[i].span.end_ns = event->time_ns;
			note_pause(activity, &activity->gaps.items[i]);
			return;
		}
	}
}

void activity_add(struct activity *activity, const struct event *event)
{
	switch (event->kind) {
	case EVENT_CALL_BEGIN:
	case EVENT_CALL_INSTANT:
		add_call(activity, event);
		break;
	case EVENT_CALL_END:
		pass_to_thread(activity, event->call_end->tid, event);
		break;
	case EVENT_ESTIMATE:
		pass_to_thread(activity, event->estimate->tid, event);
		break;
	case EVENT_THREAD:
		describe(activity, event->thread);
		break;
	case EVENT_THREAD_END:
		pass_to_thread(activity, event->thread->tid, event);
		set_live_bytes(activity, event->thread->tid, 0);
		hashmap_remove(&activity->track_pids, event->thread->tid);
		break;
	case EVENT_BYTES_TRACK:
		if (!strstr(event->thread->name, " host "))
			hashmap_put_number(&activity->track_pids, event->thread->tid,
					   event->thread->pid);
		break;
	case EVENT_BYTES:
		set_live_bytes(activity, event->bytes->tid, event->bytes->bytes);
		break;
	case EVENT_MEMORY:
		set_memory(activity, event->level->pid,
			   (struct memory_level){ event->level->device, event->level->value });
		break;
	case EVENT_GAP_BEGIN:
	case EVENT_GAP_END:
		add_gap(activity, event);
		break;
	default:
		break;
	}
}

static void gather_kernels(struct process *process, const struct thread_tally *thread)
{
	hashmap_for_each(entry, &thread->kernels) {
		const struct kernel_sum *sum = entry->value;
		uint64_t launches = hashmap_get_number(&process->launches, entry->key) +
				    (uint64_t)sum->launches.now;
		if (!launches)
			continue;
		hashmap_put_number(&process->launches, entry->key, launches);
		if (launches > process->top_launches) {
			process->top_launches = launches;
			process->top_kernel = sum->kernel;
		}
	}
}

static void gather(struct process *process, const struct thread_tally *thread)
{
	for (int measure = 0; measure < CALL_MEASURES; measure++) {
		double *sum = &process->sums[measure], own = thread->sums[measure].now;
		*sum = measure == MEASURE_WAITING ? MAX(*sum, own) : *sum + own;
		process->is_partial[measure] |= thread->unmeasured[measure].now > 0;
		process->has_more |= thread->sums[measure].next > 0;
	}
	process->has_estimate |= thread->estimates.now > 0;
	gather_kernels(process, thread);
}

/* The driver's figure is whole. Live bytes lack what was allocated before the attach. */
static struct figure memory_of(const struct process *process)
{
	double of_driver = 0, live = 0;
	vector_for_each(level, &process->memory)
		*(level->source < 0 ? &live : &of_driver) += (double)level->bytes;
	if (of_driver > 0)
		return (struct figure){ FIGURE_EXACT, of_driver };
	return (struct figure){ live > 0 ? FIGURE_AT_LEAST : FIGURE_UNKNOWN, live };
}

/* Returns the categories that were paused. */
static unsigned int apply_gaps(const struct activity *activity, struct process_row *row)
{
	unsigned int paused = 0;
	vector_for_each(gap, &activity->gaps) {
		if ((gap->pid && gap->pid != row->process->pid) ||
		    gap->span.start_ns >= activity->interval.end_ns ||
		    gap->span.end_ns <= activity->interval.start_ns)
			continue;
		paused |= gap->paused_categories;
		if (gap->reason)
			row->blind_because = gap->reason;
	}
	return paused;
}

static struct process_row row_of(const struct activity *activity, const struct process *process)
{
	static const unsigned int categories[CALL_MEASURES] = {
		[MEASURE_LAUNCHES] = 1U << CATEGORY_LAUNCH,
		[MEASURE_WAITING] = 1U << CATEGORY_SYNC | 1U << CATEGORY_COPY,
		[MEASURE_COPIED] = 1U << CATEGORY_COPY,
	};
	struct process_row row = { process->shown, process->has_exited };
	unsigned int paused = apply_gaps(activity, &row);
	double length_ns = (double)(activity->interval.end_ns - activity->interval.start_ns);
	bool awaits_estimate =
		!process->has_estimate && process->first_pause.end_ns >= activity->interval.end_ns;
	for (int measure = 0; measure < CALL_MEASURES; measure++) {
		double value = process->sums[measure] / length_ns;
		struct figure *figure = &row.figures[measure];
		figure->value = measure == MEASURE_WAITING ? MIN(value, 1) : value * NS_PER_S;
		bool is_paused = paused & categories[measure];
		if (row.blind_because || process->is_partial[measure] ||
		    (is_paused && awaits_estimate))
			figure->certainty = value > 0 ? FIGURE_AT_LEAST : FIGURE_UNKNOWN;
		else
			figure->certainty = is_paused ? FIGURE_ESTIMATED : FIGURE_EXACT;
	}
	/* It may be inside a call that began before the attach. */
	if (!process->has_called)
		row.figures[MEASURE_WAITING].certainty = FIGURE_UNKNOWN;
	row.figures[MEASURE_MEMORY] = memory_of(process);
	row.top_kernel = process->top_kernel ? process->top_kernel->short_name : NULL;
	return row;
}

void activity_take(struct activity *activity, uint64_t end_ns, process_finder *find, void *context,
		   process_row_vector *rows)
{
	activity->interval.end_ns = end_ns;
	hashmap_for_each(entry, &activity->threads) {
		struct thread_tally *thread = entry->value;
		thread_tally_close(thread, activity->interval);
		gather(process_of(activity, thread->pid), thread);
	}
	hashmap_for_each(entry, &activity->processes) {
		struct process *process = entry->value;
		struct thread_info info;
		process->has_exited = !find(context, process->shown->pid, &info);
		if (!process->has_exited)
			row_process_describe(process->shown, info.process_name, info.labels);
		if (!process->has_exited || process->has_called)
			vector_push(rows, row_of(activity, process));
	}
}

static void keep_processes(struct activity *activity)
{
	struct hashmap kept = { 0 };
	hashmap_for_each(entry, &activity->processes) {
		struct process *process = entry->value;
		if (process->has_exited && !process->has_more) {
			destroy_process(process);
			continue;
		}
		hashmap_deinit(&process->launches);
		*process = (struct process){ process->shown,	   process->has_exited,
					     process->has_called,  process->memory,
					     process->first_pause, process->last_window_ns };
		hashmap_put(&kept, entry->key, process);
	}
	hashmap_deinit(&activity->processes);
	activity->processes = kept;
}

static void keep_threads(struct activity *activity)
{
	struct hashmap kept = { 0 };
	hashmap_for_each(entry, &activity->threads) {
		struct thread_tally *thread = entry->value;
		bool is_needed = thread_tally_next(thread) || !thread->has_ended;
		if (is_needed && hashmap_get(&activity->processes, thread->pid)) {
			hashmap_put(&kept, entry->key, thread);
		} else {
			thread_tally_deinit(thread);
			free(thread);
		}
	}
	hashmap_deinit(&activity->threads);
	activity->threads = kept;
}

void activity_next(struct activity *activity, uint64_t end_ns)
{
	activity->interval = (struct interval){ activity->interval.end_ns, end_ns };
	keep_processes(activity);
	keep_threads(activity);
	size_t kept = 0;
	vector_for_each(gap, &activity->gaps) {
		if (gap->span.end_ns > activity->interval.start_ns)
			activity->gaps.items[kept++] = *gap;
		else
			free(gap->reason);
	}
	activity->gaps.count = kept;
}
