/* How far a recording's events have got, for a sink that draws conclusions from their absence. */
#pragma once

#include "capture/recorder.h"

/* A call is reported at its end, or at the first checkpoint at which it is this old. */
#define HELD_CALL_NS (250 * NS_PER_MS)
/* No event waits for its names any longer. */
#define NAMES_TIMEOUT_NS (3 * NS_PER_S)

/* When the last drain began. */
uint64_t recorder_drained_ns(const struct recorder *recorder);
/* Each call that had ended by this time has reached the sink. */
uint64_t recorder_delivered_ns(const struct recorder *recorder);

/*
 * Tells the overhead budget that a thread seems to hang, so that its earlier calls no longer keep
 * probes out. What they have cost is still owed.
 */
void recorder_expect_no_calls(struct recorder *recorder, int tid);
