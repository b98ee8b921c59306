#include "flight/stalls.h"

#include <stdio.h>

#include "base/clock.h"
#include "runtimes/catalog.h"

#define LONGEST_LOOK_PERIOD_NS (5 * NS_PER_S)
/* A gap is needed until the look after it is judged. */
#define BLIND_MEMORY_NS (60 * NS_PER_S)

enum { LOOKS_PER_LIMIT = 10 };

/* A gap in which some entries went unseen. */
struct blind_time {
	uint64_t id, begin_ns, end_ns; /* The end is UINT64_MAX while it is open. */
	int pid;		       /* 0 for every target. */
	unsigned int categories;
};

/* The call that snapshots show a thread in. */
struct sighting {
	uint64_t id; /* 0 if there is none. */
	char name[sizeof(((struct trigger *)0)->name)];
	uint64_t since_ns, seen_ns;
	uint64_t watched_ns; /* How much of that time an entry would have been seen in. */
	uint64_t still_since_ns, switches, cpu_ns;
	bool was_listed;
};

enum telling { UNTOLD, OFFERED, TOLD };

struct thread {
	int pid;
	unsigned int depth; /* Of the open calls whose return will be seen. */
	const char *function;
	uint64_t entered_ns; /* Of the outermost of them, or else of its last call. */
	uint64_t active_ns;
	bool may_be_inside; /* The return of its last call is not known. */
	struct sighting sighting;
	enum telling telling;
};

void stalls_deinit(struct stalls *stalls)
{
	hashmap_free_all(&stalls->threads);
	hashmap_deinit(&stalls->looked_ns);
	hashmap_deinit(&stalls->unlooked);
	vector_deinit(&stalls->blind_times);
}

static struct thread *thread_of(struct stalls *stalls, int pid, int tid)
{
	struct thread *thread = hashmap_get(&stalls->threads, tid);
	if (!thread) {
		thread = NEW(struct thread);
		hashmap_put(&stalls->threads, tid, thread);
	}
	thread->pid = pid;
	return thread;
}

static void add_entry(struct stalls *stalls, const struct call *call, bool is_timed)
{
	struct thread *thread = thread_of(stalls, call->pid, call->tid);
	if (!thread->depth && !args_have(&call->args, NUMBER_IS_UNDER_WAY))
		thread->telling = UNTOLD;
	/* An inner call may be reported before its parent. */
	if (!thread->depth || call->start_ns < thread->entered_ns) {
		thread->entered_ns = call->start_ns;
		thread->function = call->function;
	}
	thread->depth += is_timed;
	thread->may_be_inside = !is_timed;
	thread->active_ns = MAX(thread->active_ns, call->start_ns);
	thread->sighting.id = 0;
}

static void add_end(struct stalls *stalls, const struct event *event)
{
	struct thread *thread = hashmap_get(&stalls->threads, event->call_end->tid);
	if (!thread || !thread->depth || --thread->depth)
		return;
	/* A pause of the probes ends the slice, but not the call. */
	thread->may_be_inside = event->call_end->args.incomplete;
	if (thread->may_be_inside)
		return;
	thread->active_ns = MAX(thread->active_ns, event->time_ns);
	thread->telling = UNTOLD;
}

static void end_blind_time(struct stalls *stalls, uint64_t id, uint64_t time_ns)
{
	for (size_t i = stalls->blind_times.count; i--;) {
		if (stalls->blind_times.items[i].id == id) {
			stalls->blind_times.items[i].end_ns = time_ns;
			return;
		}
	}
}

/* The end of one that was under way at the attach is only guessed, and later than it was. */
static bool has_return(const struct call *call)
{
	return !args_have(&call->args, NUMBER_IS_UNDER_WAY);
}

void stalls_add(struct stalls *stalls, const struct event *event, const struct call *ended)
{
	switch (event->kind) {
	case EVENT_CALL_BEGIN:
	case EVENT_CALL_INSTANT:
		if (event->call->category < API_CATEGORY_COUNT && event->call->tid > 0)
			add_entry(stalls, event->call,
				  event->kind == EVENT_CALL_BEGIN && has_return(event->call));
		break;
	case EVENT_CALL_END:
		if (ended && ended->category < API_CATEGORY_COUNT && has_return(ended))
			add_end(stalls, event);
		break;
	case EVENT_THREAD_END:
		free(hashmap_remove(&stalls->threads, event->thread->tid));
		break;
	case EVENT_GAP_BEGIN:
		if (event->gap->subject == GAP_OF_CALLS)
			vector_push(
				&stalls->blind_times,
				(struct blind_time){
					event->gap->id, event->time_ns, UINT64_MAX, event->gap->pid,
					event->gap->paused ? event->gap->paused_categories : ~0U });
		break;
	case EVENT_GAP_END:
		end_blind_time(stalls, event->gap->id, event->time_ns);
		break;
	default:
		break;
	}
}

/* Gaps that overlap count twice, which errs on the side of silence. */
static uint64_t watched_ns(const struct stalls *stalls, int pid, unsigned int categories,
			   uint64_t from_ns, uint64_t to_ns)
{
	uint64_t left_ns = to_ns - MIN(from_ns, to_ns);
	vector_for_each(blind, &stalls->blind_times) {
		uint64_t begin_ns = MAX(blind->begin_ns, from_ns),
			 end_ns = MIN(blind->end_ns, to_ns);
		if ((!blind->pid || blind->pid == pid) && blind->categories & categories &&
		    begin_ns < end_ns)
			left_ns -= MIN(left_ns, end_ns - begin_ns);
	}
	return left_ns;
}

static void forget_ended(struct stalls *stalls, const int_vector *probed, uint64_t now_ns)
{
	struct hashmap looked_ns = { 0 }, unlooked = { 0 };
	vector_for_each(pid, probed) {
		uint64_t time_ns = hashmap_get_number(&stalls->looked_ns, *pid);
		hashmap_put_number(&looked_ns, *pid, time_ns ? time_ns : now_ns);
		if (!time_ns || hashmap_get_number(&stalls->unlooked, *pid))
			hashmap_put_number(&unlooked, *pid, 1);
	}
	hashmap_deinit(&stalls->looked_ns);
	hashmap_deinit(&stalls->unlooked);
	stalls->looked_ns = looked_ns;
	stalls->unlooked = unlooked;

	size_t kept = 0;
	vector_for_each(blind, &stalls->blind_times) {
		if (blind->end_ns > now_ns - MIN(now_ns, BLIND_MEMORY_NS))
			stalls->blind_times.items[kept++] = *blind;
	}
	stalls->blind_times.count = kept;

	/* One that only a snapshot has shown gets no EVENT_THREAD_END. */
	int_vector tids = { 0 };
	hashmap_for_each(entry, &stalls->threads) {
		const struct thread *thread = entry->value;
		if (!thread->active_ns && !hashmap_get_number(&looked_ns, thread->pid))
			vector_push(&tids, (int)entry->key);
	}
	vector_for_each(tid, &tids)
		free(hashmap_remove(&stalls->threads, *tid));
	vector_deinit(&tids);
}

void stalls_choose(struct stalls *stalls, const int_vector *probed, uint64_t now_ns,
		   int_vector *pids)
{
	forget_ended(stalls, probed, now_ns);
	uint64_t period_ns = MIN(stalls->limit_ns / LOOKS_PER_LIMIT, LONGEST_LOOK_PERIOD_NS);
	struct hashmap suspects = { 0 };
	hashmap_for_each(entry, &stalls->threads) {
		const struct thread *thread = entry->value;
		if (!thread->depth && thread->active_ns + period_ns < now_ns &&
		    (thread->may_be_inside || thread->sighting.id))
			hashmap_put_number(&suspects, thread->pid, 1);
	}
	vector_for_each(pid, probed) {
		uint64_t looked_ns = hashmap_get_number(&stalls->looked_ns, *pid);
		if (looked_ns + period_ns <= now_ns &&
		    (hashmap_get_number(&stalls->unlooked, *pid) ||
		     hashmap_get_number(&suspects, *pid) ||
		     watched_ns(stalls, *pid, ~0U, looked_ns, now_ns) < now_ns - looked_ns))
			vector_push(pids, *pid);
	}
	hashmap_deinit(&suspects);
}

/* The bit of its category, if each entry of that function is an event outside the gaps; or 0. */
static unsigned int watched_category(const struct stalls *stalls, const struct stuck_call *call)
{
	const struct probe *probe = call->probe;
	return probe && !row_is_silent(probe->row) && stalls->apis >> probe->runtime->api & 1
		       ? 1U << probe->row->category
		       : 0;
}

static void begin_sighting(const struct stalls *stalls, struct thread *thread,
			   const struct stuck_thread *seen, uint64_t time_ns)
{
	const struct stuck_call *call = &seen->call;
	struct sighting *sighting = &thread->sighting;
	*sighting = (struct sighting){ call->id, .since_ns = time_ns, .still_since_ns = time_ns };
	snprintf(sighting->name, sizeof(sighting->name), "%s%s", call->function ? "" : "a call to ",
		 call->function ? call->function : call->library);

	unsigned int category = watched_category(stalls, call);
	uint64_t age_ns = time_ns - MIN(thread->entered_ns, time_ns);
	if (category && thread->may_be_inside && thread->function == call->probe->function &&
	    age_ns < BLIND_MEMORY_NS &&
	    watched_ns(stalls, thread->pid, category, thread->entered_ns, time_ns) == age_ns) {
		sighting->since_ns -= age_ns;
		sighting->watched_ns = age_ns;
	}
}

static void add_sighting(struct stalls *stalls, struct thread *thread,
			 const struct stuck_thread *seen, uint64_t time_ns)
{
	struct sighting *sighting = &thread->sighting;
	unsigned int category = watched_category(stalls, &seen->call);
	if (sighting->id != seen->call.id) {
		thread->telling = sighting->id ? UNTOLD : thread->telling;
		begin_sighting(stalls, thread, seen, time_ns);
	} else {
		if (category && time_ns - sighting->seen_ns < BLIND_MEMORY_NS)
			sighting->watched_ns += watched_ns(stalls, thread->pid, category,
							   sighting->seen_ns, time_ns);
		if (seen->switches != sighting->switches || seen->cpu_ns != sighting->cpu_ns)
			sighting->still_since_ns = time_ns;
	}
	sighting->seen_ns = time_ns;
	sighting->switches = seen->switches;
	sighting->cpu_ns = seen->cpu_ns;
}

static void judge_thread(struct stalls *stalls, int tid, struct thread *thread,
			 const struct stuck_thread *seen, uint64_t time_ns)
{
	uint64_t seen_ns = seen ? seen->seen_ns : time_ns;
	if (thread->depth || thread->active_ns >= seen_ns)
		return;
	if (seen && stuck_is_in_call(seen)) {
		add_sighting(stalls, thread, seen, seen_ns);
	} else if (!thread->active_ns && (!seen || !seen->caveat)) {
		free(hashmap_remove(&stalls->threads, tid));
	} else if (!seen || !seen->caveat) {
		thread->may_be_inside = false;
		thread->sighting.id = 0;
		thread->telling = UNTOLD;
	}
}

void stalls_add_snapshot(struct stalls *stalls, const int_vector *pids,
			 const struct stuck_snapshot *snapshot, uint64_t time_ns)
{
	vector_for_each(pid, pids) {
		hashmap_remove(&stalls->unlooked, *pid);
		hashmap_put_number(&stalls->looked_ns, *pid, time_ns);
	}
	struct hashmap seen = { 0 };
	vector_for_each(process, &snapshot->processes) {
		vector_for_each(thread, &process->threads) {
			hashmap_put(&seen, thread->tid, thread);
			if (stuck_is_in_call(thread))
				thread_of(stalls, process->pid, thread->tid);
		}
	}
	/* A process that is not in the snapshot could not be looked at, and nothing follows. */
	int_vector tids = { 0 };
	vector_for_each(process, &snapshot->processes) {
		hashmap_for_each(entry, &stalls->threads) {
			if (((struct thread *)entry->value)->pid == process->pid)
				vector_push(&tids, (int)entry->key);
		}
	}
	vector_for_each(tid, &tids)
		judge_thread(stalls, *tid, hashmap_get(&stalls->threads, *tid),
			     hashmap_get(&seen, *tid), time_ns);
	vector_deinit(&tids);
	hashmap_deinit(&seen);
}

void stalls_list_suspects(struct stalls *stalls, int_vector *tids)
{
	hashmap_for_each(entry, &stalls->threads) {
		struct sighting *sighting = &((struct thread *)entry->value)->sighting;
		uint64_t age_ns = sighting->seen_ns - sighting->since_ns;
		/* It has let a window pass without a call. */
		if (sighting->id && !sighting->was_listed && age_ns >= stalls->limit_ns / 4 &&
		    sighting->watched_ns && sighting->watched_ns < age_ns) {
			sighting->was_listed = true;
			vector_push(tids, (int)entry->key);
		}
	}
}

/*
 * How long it has been inside one call, or 0. The budget's windows fall by chance, so a loop whose
 * calls are much shorter than the limit cannot hide its entries from half the limit's worth of
 * them.
 */
static uint64_t inside_ns(const struct stalls *stalls, const struct thread *thread,
			  uint64_t settled_ns)
{
	const struct sighting *sighting = &thread->sighting;
	if (thread->depth)
		return settled_ns - MIN(settled_ns, thread->entered_ns);
	if (!sighting->id)
		return 0;
	return sighting->seen_ns - (sighting->watched_ns >= stalls->limit_ns / 2
					    ? sighting->since_ns
					    : sighting->still_since_ns);
}

void stalls_find(struct stalls *stalls, uint64_t settled_ns,
		 bool (*offer)(void *context, const struct trigger *trigger, bool is_repeat),
		 void *context)
{
	hashmap_for_each(entry, &stalls->threads) {
		struct thread *thread = entry->value;
		uint64_t length_ns = inside_ns(stalls, thread, settled_ns);
		if (thread->telling == TOLD || length_ns <= stalls->limit_ns)
			continue;
		struct trigger trigger = { TRIGGER_STALL, settled_ns, thread->pid, (int)entry->key,
					   .number = (int64_t)length_ns };
		const struct sighting *sighting = &thread->sighting;
		trigger.is_inferred = !thread->depth && sighting->watched_ns < length_ns &&
				      sighting->seen_ns - sighting->still_since_ns < length_ns;
		snprintf(trigger.name, sizeof(trigger.name), "%s",
			 thread->depth ? thread->function : sighting->name);
		thread->telling =
			offer(context, &trigger, thread->telling == OFFERED) ? TOLD : OFFERED;
	}
}
