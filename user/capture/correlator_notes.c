/* Brings the agents' notes to threads that have no further probe record to do it. */
#include "capture/agent_ranges.h"
#include "capture/correlator_state.h"
#include "process/procfs.h"

/* NULL if the thread is unknown, or the agent has named another process's. */
static struct thread *thread_for(struct correlator *correlator, const struct timed_process *timed,
				 uint32_t own_tid, const struct note_queue *queue)
{
	struct thread *thread = hashmap_get(&correlator->threads, queue->tid);
	if (!queue->tid || (thread && thread->calls.pid != timed->pid))
		return NULL;
	if (!thread || !thread->has_hit) {
		uint64_t time_ns = queue->notes.items[queue->first].time_ns;
		thread = correlator_thread_of(
			correlator, &(struct record_header){ time_ns, timed->pid, queue->tid,
							     .type = RECORD_THREAD_NAME });
		AUTO_FREE char *name = procfs_read_name(queue->tid);
		const char *process_name = thread->calls.process->name;
		correlator_name_thread(correlator, thread,
				       name					  ? name
				       : process_name && queue->tid == timed->pid ? process_name
										  : "",
				       time_ns);
	}
	thread->calls.notes.own_tid = own_tid;
	return thread;
}

static void drop_notes(struct timed_process *timed, uint32_t own_tid, uint64_t until_ns)
{
	for (struct note note; notes_take(&timed->notes, own_tid, until_ns, &note);) {
		timed->shared->lost_records +=
			note.kind == NOTE_RANGE && timing_covers(timed->shared, note.time_ns);
		note_release(&note);
	}
}

void correlator_apply_notes_of(struct correlator *correlator, struct timed_process *timed, int tid,
			       uint64_t until_ns)
{
	hashmap_for_each(entry, &timed->notes.queues) {
		const struct note_queue *queue = entry->value;
		if ((tid && queue->tid != tid) || queue->first == queue->notes.count ||
		    queue->notes.items[queue->first].time_ns > until_ns)
			continue;
		struct thread *thread = thread_for(correlator, timed, entry->key, queue);
		if (!thread) {
			drop_notes(timed, entry->key, until_ns);
			continue;
		}
		correlator_collect_parked(correlator, thread, until_ns);
		thread_notes_apply(&thread->calls, until_ns);
	}
	notes_forget(&timed->notes, tid);
	struct traced_process *process = hashmap_get(&correlator->processes, timed->pid);
	if (process && !tid)
		agent_ranges_apply_started(process, &correlator->tracking, until_ns);
}

void correlator_apply_notes(struct correlator *correlator, uint64_t until_ns)
{
	hashmap_for_each(entry, &correlator->processes) {
		struct timed_process *timed = ((struct traced_process *)entry->value)->timed;
		if (timed->memory)
			correlator_apply_notes_of(correlator, timed, 0, until_ns);
	}
}

bool correlator_expects_submission(const struct correlator *correlator)
{
	hashmap_for_each(entry, &correlator->threads) {
		if (thread_notes_expects_submission(&((struct thread *)entry->value)->calls))
			return true;
	}
	return false;
}
