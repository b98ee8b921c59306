/*
 * Finds threads that have been inside one call for too long. For the event thread.
 *
 * Where a call's entry and return are both probed, the events tell. Elsewhere, snapshots show which
 * call a thread is in, but not whether it is still the same one. That takes a thread that has not
 * run at all, or probes that would have seen the next entry.
 */
#pragma once

#include "flight/trigger.h"
#include "stuck/snapshot.h"

struct blind_time;

/* The rest starts zeroed. */
struct stalls {
	uint64_t limit_ns;
	unsigned int apis; /* Those that are probed. */

	struct hashmap threads;
	struct hashmap looked_ns; /* By pid: when it was last looked at, or else first probed. */
	struct hashmap unlooked;  /* A set of pids. */
	VECTOR(struct blind_time) blind_times;
};

void stalls_deinit(struct stalls *stalls);

/* `ended` is the slice that an EVENT_CALL_END ends, or NULL. */
void stalls_add(struct stalls *stalls, const struct event *event, const struct call *ended);

/* Of the processes with a probed runtime, appends those that are due for a snapshot. */
void stalls_choose(struct stalls *stalls, const int_vector *probed, uint64_t now_ns,
		   int_vector *pids);
/* Only once the events have got to the snapshot's time. */
void stalls_add_snapshot(struct stalls *stalls, const int_vector *pids,
			 const struct stuck_snapshot *snapshot, uint64_t time_ns);

/* Appends, once each, the threads that seem to hang where the budget keeps that from being told. */
void stalls_list_suspects(struct stalls *stalls, int_vector *tids);

/*
 * Every call that had begun or ended by `settled_ns` has been added. A stall is offered until
 * `offer` takes it, and `is_repeat` after the first time.
 */
void stalls_find(struct stalls *stalls, uint64_t settled_ns,
		 bool (*offer)(void *context, const struct trigger *trigger, bool is_repeat),
		 void *context);
