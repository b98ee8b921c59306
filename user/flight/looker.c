#include "flight/looker.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "stuck/look_worker.h"
#include "stuck/observer.h"

/* After this long without a request, the observer gives up its files and helpers. */
#define IDLE_NS (15 * NS_PER_S)

struct looker {
	struct worker *worker;
	struct stuck_observer *observer; /* The worker's. */
	uint64_t used_ns;
	/* Each result is the worker's while it is asked for and not done. */
	struct look_result *results[LOOK_KINDS];
	atomic_bool is_asked[LOOK_KINDS];
	atomic_bool must_stop;
};

struct looker *looker_create(void)
{
	return NEW(struct looker);
}

void look_result_destroy(struct look_result *result)
{
	if (!result)
		return;
	vector_deinit(&result->pids);
	stuck_snapshot_deinit(&result->snapshot);
	error_destroy(result->failure);
	free(result);
}

static void release(void *context)
{
	struct looker *looker = context;
	stuck_observer_destroy(looker->observer);
	for (int kind = 0; kind < LOOK_KINDS; kind++)
		look_result_destroy(looker->results[kind]);
	free(looker);
}

void looker_destroy(struct looker *looker)
{
	if (!looker)
		return;
	looker->must_stop = true;
	look_worker_end(looker->worker, release, looker);
}

static void look(struct looker *looker, enum look_kind kind)
{
	struct look_result *result = looker->results[kind];
	if (!looker->observer)
		looker->observer = stuck_observer_create();
	struct stuck_request request = { result->pids.items, result->pids.count,
					 .is_quick = kind == LOOK_FOR_CALLS,
					 .omits_stacks = kind == LOOK_FOR_CALLS,
					 .stop = &looker->must_stop };
	result->failure = stuck_observer_look(looker->observer, &request, &result->snapshot);
	result->end_ns = looker->used_ns = clock_now_ns();
	looker->is_asked[kind] = false;
}

static void run_round(void *context)
{
	struct looker *looker = context;
	for (int kind = LOOK_KINDS; kind--;) {
		if (looker->is_asked[kind])
			look(looker, kind);
	}
	if (clock_now_ns() - looker->used_ns >= IDLE_NS) {
		stuck_observer_destroy(looker->observer);
		looker->observer = NULL;
	}
}

bool looker_ask(struct looker *looker, enum look_kind kind, const int_vector *pids)
{
	if (looker->results[kind])
		return false;
	struct look_result *result = looker->results[kind] = NEW(struct look_result);
	vector_append(&result->pids, pids->items, pids->count);
	if (!looker->worker)
		result->failure = worker_create(
			&(struct worker_options){ "looker", run_round, looker, IDLE_NS, -1 },
			&looker->worker);
	if (!looker->worker)
		return true;
	looker->is_asked[kind] = true;
	worker_wake(looker->worker);
	return true;
}

struct look_result *looker_take(struct looker *looker, enum look_kind kind, uint64_t timeout_ns)
{
	if (timeout_ns && looker->is_asked[kind])
		worker_sync(looker->worker, timeout_ns);
	if (looker->is_asked[kind])
		return NULL;
	struct look_result *result = looker->results[kind];
	looker->results[kind] = NULL;
	return result;
}
