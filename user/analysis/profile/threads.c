/* Keeps the threads, and as much of their past as the other parts may still ask for. */
#include "analysis/profile/profiling.h"

enum {
	/* Device work comes late, and its idle gaps need what the threads did before it. */
	MAX_STRETCHES_WITH_WORK = 1 << 19,
	MAX_STRETCHES = 1 << 15,
	MAX_PENDING_WORK = 1 << 17,
	MAX_THREADS = 1 << 15,
};

static void destroy_thread(struct profiled_thread *thread)
{
	vector_deinit(&thread->open);
	vector_deinit(&thread->calls);
	vector_deinit(&thread->off_cpu);
	vector_deinit(&thread->samples);
	vector_deinit(&thread->batch.parts);
	free(thread);
}

void threads_destroy_all(struct profile *profile)
{
	hashmap_for_each(entry, &profile->state->threads)
		destroy_thread(entry->value);
	hashmap_deinit(&profile->state->threads);
}

struct profiled_thread *threads_find(struct profile *profile, int pid, int tid)
{
	struct profiled_thread *thread = hashmap_get(&profile->state->threads, tid);
	if (thread && thread->process->pid == pid && !thread->has_ended)
		return thread;
	if (thread) {
		threads_end(profile, thread, thread->span.end_ns);
		destroy_thread(thread);
	}
	thread = NEW(struct profiled_thread);
	*thread = (struct profiled_thread){ tid, profile_process(profile, pid) };
	hashmap_put(&profile->state->threads, tid, thread);
	return thread;
}

void threads_end(struct profile *profile, struct profiled_thread *thread, uint64_t time_ns)
{
	if (thread->has_ended)
		return;
	thread->has_ended = true;
	calls_leave_open(profile, thread, time_ns);
	habits_end_thread(thread);
	host_time_end_thread(thread);
	if (!thread->span.end_ns)
		return;
	struct profiled_process *process = thread->process;
	process->thread_ns += thread->span.end_ns - thread->span.start_ns;
	if (!process->calling_threads++ || thread->span.start_ns < process->span.start_ns)
		process->span.start_ns = thread->span.start_ns;
	process->span.end_ns = MAX(process->span.end_ns, thread->span.end_ns);
}

void threads_remember(struct profile *profile, stretch_vector *stretches, struct stretch added)
{
	vector_push(stretches, added);
	profile->state->stretches++;
}

/* Returns how many are left. */
static size_t forget(stretch_vector *stretches, uint64_t before_ns, bool must_halve)
{
	size_t count = must_halve ? (stretches->count + 1) / 2
				  : vector_count_up_to(stretches, end_ns, before_ns);
	vector_erase(stretches, 0, count);
	if (stretches->capacity > 8 * stretches->count + 64) {
		stretches->capacity = stretches->count + 1;
		stretches->items = must_realloc(stretches->items, stretches->capacity,
						sizeof(*stretches->items));
	}
	return stretches->count;
}

static void forget_past(struct profiling *state, uint64_t before_ns, bool must_halve)
{
	state->stretches = 0;
	hashmap_for_each(entry, &state->threads) {
		struct profiled_thread *thread = entry->value;
		state->stretches += forget(&thread->calls, before_ns, must_halve) +
				    forget(&thread->off_cpu, before_ns, must_halve) +
				    forget(&thread->samples, before_ns, must_halve);
	}
}

/* A trace does not say when a thread has ended, so the quiet ones count as ended too. */
static void drop_threads(struct profile *profile)
{
	struct hashmap kept = { 0 };
	hashmap_for_each(entry, &profile->state->threads) {
		struct profiled_thread *thread = entry->value;
		if (thread->open.count && kept.count < MAX_THREADS / 2) {
			hashmap_put(&kept, entry->key, thread);
			continue;
		}
		threads_end(profile, thread, thread->span.end_ns);
		destroy_thread(thread);
	}
	hashmap_deinit(&profile->state->threads);
	profile->state->threads = kept;
}

void threads_limit_memory(struct profile *profile)
{
	struct profiling *state = profile->state;
	size_t limit = profile->times_devices ? MAX_STRETCHES_WITH_WORK : MAX_STRETCHES;
	if (state->stretches < limit && state->work.count < MAX_PENDING_WORK &&
	    state->submitted.count < MAX_STRETCHES_WITH_WORK && state->threads.count < MAX_THREADS)
		return;
	forget_past(state, idle_settle(profile, state->work.count / 2), false);
	if (state->stretches > limit / 4 * 3)
		forget_past(state, 0, true);
	size_t stale = state->submitted.count / 2;
	if (state->submitted.count > (size_t)MAX_STRETCHES_WITH_WORK / 4 * 3)
		vector_erase(&state->submitted, 0, stale);
	if (state->threads.count >= MAX_THREADS)
		drop_threads(profile);
}
