/* Makes events of the followed threads' absences and samples, and reads their totals. */
#include <bpf/bpf.h>
#include <errno.h>

#include "base/clock.h"
#include "capture/correlator_state.h"
#include "capture/host_support.h"
#include "process/procfs.h"

_Static_assert((int)AWAY_REASONS == OFF_CPU_REASONS && (int)AWAY_GIL == OFF_CPU_GIL &&
		       (int)TAKEN_BY_GPUOBS == TAKER_GPUOBS,
	       "BPF's numbers are the event model's");

enum {
	THREADS_PER_READ = 128,
	/* Perfetto takes it for an error if the states of two threads on one CPU end together. */
	PIECE_SPACING_NS = 4,
};

/* Unlike a `struct thread` it outlasts an exec, as BPF's entry does. */
struct followed_thread {
	int pid;
	uint64_t introduced_ns;
	struct host_totals reported;
	uint64_t reported_until_ns;
	struct call_stack *stack; /* Of the absence that began at `stack_ns`. */
	uint64_t stack_ns;
};

static struct followed_thread *followed_of(struct correlator *correlator, int pid, int tid)
{
	struct followed_thread *followed = hashmap_get(&correlator->followed, tid);
	if (!followed) {
		followed = NEW(struct followed_thread);
		hashmap_put(&correlator->followed, tid, followed);
	}
	followed->pid = pid;
	return followed;
}

static void destroy_followed(struct followed_thread *followed)
{
	if (followed)
		call_stack_release(followed->stack);
	free(followed);
}

/* `name` is NULL if no record gives it. */
static struct thread *described_thread(struct correlator *correlator, int pid, int tid,
				       const char *name, uint64_t time_ns)
{
	struct thread *thread = correlator_plain_thread(correlator, pid, tid, time_ns);
	if (thread->name && (*thread->name || !name || !*name))
		return thread;
	AUTO_FREE char *copy =
		name ? must_format("%.*s", THREAD_NAME_BYTES - 1, name) : procfs_read_name(tid);
	correlator_name_thread(correlator, thread, copy ? copy : "", time_ns);
	return thread;
}

/* `next_cpu` is negative while the thread is still away. */
static void report_absence(struct correlator *correlator, struct thread *thread,
			   const struct absence *absence, uint64_t end_ns, int next_cpu)
{
	struct thread_calls *calls = &thread->calls;
	struct followed_thread *followed = followed_of(correlator, calls->pid, calls->tid);
	uint64_t start_ns = MAX(absence->left_ns, followed->reported_until_ns);
	if (end_ns <= start_ns)
		return;
	followed->reported_until_ns = end_ns;
	correlator_collect_parked(correlator, thread, absence->left_ns);

	uint64_t runnable_ns =
		absence->runnable_ns ? MIN(MAX(absence->runnable_ns, start_ns), end_ns) : end_ns;
	if (runnable_ns > start_ns && end_ns - runnable_ns < SHORTEST_LISTED_NS) {
		thread->unreported.unlisted_off_cpu_ns[absence->runnable_reason] +=
			end_ns - runnable_ns;
		end_ns = runnable_ns;
	}
	const uint64_t edges_ns[] = { start_ns, runnable_ns, end_ns };
	for (int part = 0; part < 2; part++) {
		struct off_cpu off_cpu = {
			calls->pid,
			calls->tid,
			absence->cpu,
			edges_ns[part + 1] - edges_ns[part],
			part ? absence->runnable_reason : absence->blocked_reason,
			.next_cpu = edges_ns[part + 1] == end_ns && next_cpu >= 0 ? next_cpu
										  : absence->cpu,
		};
		if (off_cpu.reason == OFF_CPU_PREEMPTED)
			off_cpu.taker = absence->taker;
		if (edges_ns[part] == absence->left_ns && absence->arrived_ns)
			off_cpu.ran_ns =
				absence->left_ns - MIN(absence->arrived_ns, absence->left_ns);
		if (off_cpu.duration_ns)
			naming_queue_add_host(
				correlator->queue,
				(struct event){ EVENT_OFF_CPU, edges_ns[part],
						.off_cpu = &off_cpu },
				followed->stack_ns == absence->left_ns ? followed->stack : NULL,
				NULL);
	}
}

static struct thread_stacks *scratch_of(struct correlator *correlator,
					const struct record_header *record)
{
	struct thread_stacks *scratch = hashmap_get(&correlator->scratches, record->probe);
	if (!scratch) {
		scratch = NEW(struct thread_stacks);
		hashmap_put(&correlator->scratches, record->probe, scratch);
	}
	return scratch;
}

static void report_sample(const struct correlator *correlator, struct traced_process *process,
			  const struct host_stack_record *record, struct call_stack *stack)
{
	struct branch branches[MAX_BRANCHES];
	struct cpu_sample sample = { (int)record->header.pid, (int)record->header.tid, record->cpu,
				     NS_PER_S / correlator->proven->programs->sample_hz,
				     record->is_in_kernel };
	sample.branch_count = host_decode_branches(record, branches);
	naming_queue_add_host(
		correlator->queue,
		(struct event){ EVENT_CPU_SAMPLE, record->header.time_ns, .cpu_sample = &sample },
		stack,
		branch_ends_create(process_stacks_points(&process->stacks), &process->space,
				   branches, sample.branch_count));
}

static void add_stack(struct correlator *correlator, const struct host_stack_record *record)
{
	const struct record_header *header = &record->header;
	int pid = (int)header->pid, tid = (int)header->tid;
	bool is_sample = header->type == RECORD_CPU_SAMPLE;
	struct thread *thread = described_thread(correlator, pid, tid, record->name,
						 is_sample ? header->time_ns : record->left_ns);
	struct traced_process *process = thread->calls.process;
	struct call_stack *stack = process_stacks_get(
		&process->stacks, scratch_of(correlator, header), &process->space,
		(const uint64_t *)record->words + (size_t)record->branch_count * BRANCH_WORDS,
		record->stack_words);
	struct followed_thread *followed = followed_of(correlator, pid, tid);
	if (is_sample) {
		report_sample(correlator, process, record, stack);
		call_stack_release(stack);
		return;
	}
	call_stack_release(followed->stack);
	followed->stack = stack;
	followed->stack_ns = record->left_ns;
}

void correlator_add_host_record(struct correlator *correlator, const struct record_header *record)
{
	struct traced_process *process = hashmap_get(&correlator->processes, record->pid);
	if (!process)
		return;
	if (record->type == RECORD_ABSENCE) {
		const struct absence_record *over = (const void *)record;
		report_absence(correlator,
			       described_thread(correlator, (int)record->pid, (int)record->tid,
						over->name, over->absence.left_ns),
			       &over->absence, record->time_ns, (int)over->next_cpu);
	} else if (record->type == RECORD_ABSENCE_STACK || record->type == RECORD_CPU_SAMPLE) {
		add_stack(correlator, (const void *)record);
	} else {
		process_stacks_add(&process->stacks, scratch_of(correlator, record),
				   &process->space, record);
	}
}

/* Returns what the thread has cost since the last time. */
static uint64_t add_totals(struct correlator *correlator, struct thread *thread,
			   const struct host_thread *entry)
{
	struct followed_thread *followed =
		followed_of(correlator, (int)entry->pid, (int)entry->tid);
	if (followed->introduced_ns != entry->introduced_ns)
		followed->reported = (struct host_totals){ 0 };
	followed->introduced_ns = entry->introduced_ns;
	const struct host_totals *now = &entry->totals, *before = &followed->reported;
	for (int reason = 0; reason < OFF_CPU_REASONS; reason++)
		thread->unreported.unlisted_off_cpu_ns[reason] +=
			now->unlisted_ns[reason] - before->unlisted_ns[reason];
	uint64_t cost_ns = overhead_of_following(now, &correlator->proven->costs) -
			   overhead_of_following(before, &correlator->proven->costs);
	thread->unreported.overhead_ns += cost_ns;
	followed->reported = *now;
	return cost_ns;
}

/* Returns false after the last. `cursor` starts at 0. */
static bool read_entries(const struct correlator *correlator, uint32_t *cursor,
			 struct host_thread *entries_out, uint32_t *count_out)
{
	uint32_t tids[THREADS_PER_READ], from = *cursor;
	*count_out = THREADS_PER_READ;
	int result = bpf_map_lookup_batch(correlator->proven->programs->host_threads_fd, &from,
					  cursor, tids, entries_out, count_out, NULL);
	if (result && result != -ENOENT)
		*count_out = 0;
	return !result;
}

uint64_t correlator_report_followed(struct correlator *correlator, uint64_t until_ns,
				    uint64_t shortest_piece_ns)
{
	struct host_thread entries[THREADS_PER_READ];
	uint64_t highest_cost_ns = 0, piece_end_ns = until_ns;
	uint32_t cursor = 0, count;
	for (bool goes_on = true; goes_on;) {
		goes_on = read_entries(correlator, &cursor, entries, &count);
		for (const struct host_thread *entry = entries; entry < entries + count; entry++) {
			int pid = (int)entry->pid, tid = (int)entry->tid;
			if (!entry->task || entry->introduced_ns > until_ns)
				continue;
			/* Its exit has gone unreported. */
			if (!hashmap_get(&correlator->processes, pid)) {
				correlator_end_followed(correlator, tid, until_ns);
				continue;
			}
			struct thread *thread =
				described_thread(correlator, pid, tid, NULL, entry->introduced_ns);
			uint64_t cost_ns = add_totals(correlator, thread, entry);
			highest_cost_ns = MAX(highest_cost_ns, cost_ns);
			uint64_t since_ns =
				MAX(entry->absence.left_ns,
				    followed_of(correlator, pid, tid)->reported_until_ns);
			if (!entry->absence.left_ns || since_ns + shortest_piece_ns > until_ns)
				continue;
			report_absence(correlator, thread, &entry->absence, piece_end_ns, -1);
			piece_end_ns -= PIECE_SPACING_NS;
		}
	}
	return highest_cost_ns;
}

void correlator_end_followed(struct correlator *correlator, int tid, uint64_t time_ns)
{
	int map_fd = correlator->proven->programs->host_threads_fd;
	struct host_thread entry;
	/* After an exec, another thread may have the tid by now. */
	if (map_fd >= 0 && !bpf_map_lookup_elem(map_fd, &tid, &entry) &&
	    entry.introduced_ns <= time_ns) {
		struct thread *thread = hashmap_get(&correlator->threads, tid);
		if (thread)
			add_totals(correlator, thread, &entry);
		bpf_map_delete_elem(map_fd, &tid);
	}
	destroy_followed(hashmap_remove(&correlator->followed, tid));
}

void correlator_end_followed_of(struct correlator *correlator, int pid, uint64_t time_ns)
{
	int_vector tids = { 0 };
	hashmap_for_each(entry, &correlator->followed) {
		if (((struct followed_thread *)entry->value)->pid == pid)
			vector_push(&tids, (int)entry->key);
	}
	vector_for_each(tid, &tids)
		correlator_end_followed(correlator, *tid, time_ns);
	vector_deinit(&tids);
}

void correlator_forget_followed(struct correlator *correlator)
{
	int map_fd = correlator->proven->programs->host_threads_fd;
	uint32_t tid = 0;
	/* The successor first, or each search would start over. */
	for (bool has_next = map_fd >= 0; has_next;) {
		uint32_t stale = tid;
		has_next = !bpf_map_get_next_key(map_fd, &stale, &tid);
		bpf_map_delete_elem(map_fd, &stale);
	}
	hashmap_for_each(entry, &correlator->followed)
		destroy_followed(entry->value);
	hashmap_deinit(&correlator->followed);
}
