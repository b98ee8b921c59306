#include "capture/recorder_progress.h"

#include "base/clock.h"
#include "capture/correlator_state.h"
#include "capture/recorder_state.h"

uint64_t recorder_drained_ns(const struct recorder *recorder)
{
	return recorder->drain_until_ns;
}

uint64_t recorder_delivered_ns(const struct recorder *recorder)
{
	uint64_t lag_ns = naming_queue_is_empty(&recorder->queue) ? 0 : NAMES_TIMEOUT_NS;
	return MIN(recorder->caught_up_ns,
		   recorder->drain_until_ns - MIN(recorder->drain_until_ns, lag_ns));
}

void recorder_expect_no_calls(struct recorder *recorder, int tid)
{
	const struct thread *thread = hashmap_get(&recorder->correlator->threads, tid);
	struct meter *meter = thread ? thread->governed.meter : NULL;
	if (meter)
		memset(meter->demand, 0, sizeof(meter->demand));
}
