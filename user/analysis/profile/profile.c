#include <math.h>

#include "analysis/profile/profiling.h"

/* For all processes together. */
enum { MAX_SITES = 1 << 15, MAX_ROWS = 1 << 16, MAX_ALLOCATIONS = 1 << 18 };

struct profile *profile_create(const struct profile_options *options)
{
	struct profile *profile = NEW(struct profile);
	profile->places.own = options->own;
	profile->state = NEW(struct profiling);
	profile->state->options = *options;
	profile->state->site_room = MAX_SITES;
	profile->state->row_room = MAX_ROWS;
	profile->state->allocation_room = MAX_ALLOCATIONS;
	return profile;
}

static void destroy_state(struct profile *profile)
{
	struct profiling *state = profile->state;
	threads_destroy_all(profile);
	hashmap_deinit(&state->processes);
	hashmap_deinit(&state->pools);
	hashmap_free_all(&state->open_gaps);
	unseen_deinit(&state->unseen);
	for (int subject = 0; subject < GAP_SUBJECTS; subject++)
		coverage_deinit(&state->unobserved[subject]);
	coverage_deinit(&state->unobserved_in_all);
	vector_deinit(&state->submitted);
	vector_deinit(&state->work);
	free(state);
	profile->state = NULL;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	if (profile->state)
		destroy_state(profile);
	vector_for_each(process, &profile->processes)
		profiled_process_destroy(*process);
	vector_for_each(reason, &profile->gap_reasons)
		free(reason->reason);
	for (int device = 0; device < MAX_DEVICES; device++)
		free(profile->devices[device]);
	vector_deinit(&profile->processes);
	vector_deinit(&profile->gap_reasons);
	vector_deinit(&profile->xids);
	device_means_deinit(&profile->means);
	place_table_deinit(&profile->places);
	free(profile->host);
	free(profile);
}

struct profiled_process *profile_process(struct profile *profile, int pid)
{
	struct profiled_process *process = hashmap_get(&profile->state->processes, pid);
	if (!process) {
		process = NEW(struct profiled_process);
		process->pid = pid;
		hashmap_put(&profile->state->processes, pid, process);
		vector_push(&profile->processes, process);
	}
	return process;
}

struct profiled_device *profile_device(struct profile *profile, int device)
{
	if (!profile->devices[device])
		profile->devices[device] = NEW(struct profiled_device);
	return profile->devices[device];
}

struct site *profile_site(struct profile *profile, struct profiled_process *process,
			  const struct stack *stack, const char *function, enum category category)
{
	return profiled_process_site(process, place_table_find(&profile->places, stack), function,
				     category, &profile->state->site_room);
}

static void start(struct profile *profile, uint64_t time_ns, const struct recording_start *facts)
{
	free(profile->host);
	profile->host = facts->host && *facts->host ? must_strdup(facts->host) : NULL;
	profile->follows_off_cpu = facts->follows_off_cpu;
	profile->times_devices = facts->times_devices;
	if (profile->span.start_ns)
		return;
	profile->epoch_ns = facts->epoch_ns;
	profile->span.start_ns = time_ns;
}

static void end_thread(struct profile *profile, int tid, uint64_t time_ns)
{
	struct profiled_thread *thread = hashmap_get(&profile->state->threads, tid);
	if (thread)
		threads_end(profile, thread, time_ns);
	hashmap_remove(&profile->state->pools, tid);
}

/* In a sidecar, another may follow, whose ids start afresh. */
static void end_recording(struct profile *profile, uint64_t time_ns)
{
	struct profiling *state = profile->state;
	hashmap_for_each(entry, &state->threads)
		threads_end(profile, entry->value, time_ns);
	idle_settle(profile, state->work.count);
	state->submitted.count = 0;
	hashmap_deinit(&state->pools);
	vector_for_each(process, &profile->processes)
		(*process)->live_bytes = 0;
	unobserved_end_all(profile, time_ns);
}

static void interpret(struct profile *profile, const struct interpretation *interpretation)
{
	if (!interpretation)
		return;
	profiled_process_interpret(profile_process(profile, interpretation->pid), interpretation);
	profile->state->is_interpreted = true;
	profile->has_merged_rows |= interpretation->is_over_limit;
}

static void add_rare_event(struct profile *profile, const struct event *event)
{
	switch (event->kind) {
	case EVENT_START:
		start(profile, event->time_ns, event->start);
		break;
	case EVENT_THREAD:
		threads_find(profile, event->thread->pid, event->thread->tid);
		/* fall through */
	case EVENT_PROCESS:
		profiled_process_describe(profile_process(profile, event->thread->pid),
					  event->thread);
		break;
	case EVENT_THREAD_END:
		end_thread(profile, event->thread->tid, event->time_ns);
		break;
	case EVENT_GAP_END:
		unobserved_end(profile, event->gap->id, event->time_ns);
		break;
	case EVENT_END:
		end_recording(profile, event->time_ns);
		device_state_add_event(profile, event);
		break;
	case EVENT_FOREIGN_FACTS:
		interpret(profile, interpretation_of(event));
		break;
	case EVENT_LOSSES:
		profile->losses = *event->losses;
		break;
	case EVENT_ESTIMATE:
		unseen_add_estimate(&profile->state->unseen, event->estimate);
		break;
	case EVENT_GAP_BEGIN:
		unobserved_begin(profile, event->gap, event->time_ns);
		/* fall through */
	default:
		memory_add_event(profile, event);
		device_state_add_event(profile, event);
		break;
	}
}

void profile_add(struct profile *profile, const struct event *event)
{
	switch (event->kind) {
	case EVENT_CALL_BEGIN:
	case EVENT_CALL_INSTANT:
		calls_begin(profile, event->call, event->kind == EVENT_CALL_INSTANT);
		break;
	case EVENT_CALL_END:
		calls_end(profile, event->call_end, event->time_ns);
		break;
	case EVENT_DEVICE_WORK:
		idle_add_work(profile, event->time_ns, event->work);
		break;
	case EVENT_BYTES:
		memory_add_event(profile, event);
		break;
	case EVENT_CPU_SAMPLE:
		start_reach_back(event, &profile->span.start_ns, &profile->epoch_ns);
		host_time_add_event(profile, event);
		break;
	case EVENT_OFF_CPU:
	case EVENT_THREAD_COST:
		host_time_add_event(profile, event);
		break;
	default:
		add_rare_event(profile, event);
		break;
	}
	threads_limit_memory(profile);
}

static void carry_open_calls(const struct profiled_thread *thread, struct profile *next,
			     uint64_t start_ns)
{
	vector_for_each(open, &thread->open) {
		const struct site *site = open->site;
		const struct frame *frame = site && site->place ? &site->place->frame : NULL;
		AUTO_FREE struct stack *stack = stack_create(&frame, frame != NULL, NULL);
		struct call call = { thread->process->pid,
				     thread->tid,
				     start_ns,
				     site ? site->category : CATEGORY_RANGE,
				     site ? site->function : NULL,
				     .stack = stack };
		args_set(&call.args, NUMBER_IS_UNDER_WAY, 1);
		calls_begin(next, &call, false);
	}
}

static void carry_processes(const struct profile *old, struct profile *next, uint64_t start_ns)
{
	hashmap_for_each(entry, &old->state->threads) {
		const struct profiled_thread *thread = entry->value;
		const struct profiled_process *process = thread->process;
		struct thread_info info = { process->pid, thread->tid, "", process->name,
					    .labels = process->labels };
		if (thread->has_ended)
			continue;
		profile_add(next, &(struct event){ EVENT_THREAD, start_ns, .thread = &info });
		carry_open_calls(thread, next, start_ns);
	}
	hashmap_for_each(entry, &old->state->pools) {
		const struct memory_pool *pool = entry->value;
		struct thread_info info = { pool->process->pid, pool->track, pool->name };
		struct track_bytes bytes = { pool->track, pool->bytes };
		profile_add(next, &(struct event){ EVENT_BYTES_TRACK, start_ns, .thread = &info });
		profile_add(next, &(struct event){ EVENT_BYTES, start_ns, .bytes = &bytes });
	}
}

struct profile *profile_create_next(const struct profile *profile, uint64_t start_ns)
{
	struct profile *next = profile_create(&profile->state->options);
	start(next, start_ns,
	      &(struct recording_start){ profile->host,
					 profile->epoch_ns + start_ns - profile->span.start_ns,
					 profile->follows_off_cpu, profile->times_devices });
	carry_processes(profile, next, start_ns);
	hashmap_for_each(entry, &profile->state->open_gaps) {
		const struct open_gap *open = entry->value;
		struct gap gap = open->gap;
		gap.reason = profile->gap_reasons.items[open->reason].reason;
		unobserved_begin(next, &gap, start_ns);
	}
	for (int number = 0; number < MAX_DEVICES; number++) {
		const struct device_mean *device = profile->means.devices[number];
		if (device)
			device_state_add_event(next,
					       &(struct event){ EVENT_DEVICE, start_ns,
								.device = &(struct device_info){
									number, device->name } });
	}
	return next;
}

static int compare_processes(const void *left, const void *right)
{
	const struct profiled_process *a = *(void *const *)left, *b = *(void *const *)right;
	uint64_t calls_a = profiled_process_calls(a), calls_b = profiled_process_calls(b);
	return calls_a != calls_b ? COMPARE(calls_b, calls_a) : COMPARE(a->pid, b->pid);
}

/* The PyTorch profiler lists every GPU of the host. */
static void drop_unused_devices(struct profile *profile)
{
	for (int number = 0; profile->state->is_interpreted && number < MAX_DEVICES; number++) {
		bool is_used = !profile->devices[number] || profile->devices[number]->work_count;
		for (int counter = 0; !is_used && counter < DEVICE_COUNTER_KINDS; counter++)
			is_used = profile_counter(profile, number, counter);
		vector_for_each(error, &profile->xids)
			is_used |= error->device == number;
		if (is_used)
			continue;
		free(profile->devices[number]);
		profile->devices[number] = NULL;
	}
}

void profile_finish(struct profile *profile, uint64_t end_ns)
{
	struct profiling *state = profile->state;
	profile->span.end_ns = MAX(end_ns, profile->span.start_ns);
	end_recording(profile, profile->span.end_ns);
	device_state_finish(profile, end_ns);
	unobserved_finish(profile);
	drop_unused_devices(profile);
	vector_for_each(process, &profile->processes)
		hashmap_free_all(&(*process)->allocations);
	vector_sort(&profile->processes, compare_processes);
	profile->has_merged_rows |= !state->site_room || !state->row_room;
	destroy_state(profile);
}

uint64_t profile_process_key(const struct profile *profile, const struct profiled_process *process)
{
	uint64_t seed = process ? process->pid + labels_hash(process->labels) : 0;
	return profile->host ? hash_string(profile->host, seed) : seed ^ (uintptr_t)profile << 16;
}

bool profile_knows_memory(const struct profile *profile, const struct profiled_process *process)
{
	return !process->has_doubtful_frees && !profile->losses.calls &&
	       !profiled_process_has_foreign_calls(process) &&
	       !profiled_process_was_paused(process, CATEGORY_ALLOC);
}

double profiled_device_busy_share(const struct profiled_device *device)
{
	uint64_t observed_ns = time_between(device->work_span.start_ns + device->unobserved_ns,
					    device->work_span.end_ns);
	return observed_ns ? (double)device->busy_ns / (double)observed_ns : NAN;
}

const struct counter_mean *profile_counter(const struct profile *profile, int device,
					   enum counter counter)
{
	const struct device_mean *means = profile->means.devices[device];
	return means && means->counters[counter].is_known ? &means->counters[counter] : NULL;
}
