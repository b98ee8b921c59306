/*
 * What Perfetto has no field for. A record is a message in a field of TracePacket that Perfetto
 * skips, and holds one of these messages. docs/trace-format.md describes them.
 */
#pragma once

#include "event/event.h"
#include "formats/perfetto/proto.h"

enum record_kind {
	RECORD_OF_HEAD = 1, /* The trace is to have a start and an end. */
	RECORD_OF_START,
	RECORD_OF_END,
	RECORD_OF_TRACK_END, /* The packet's sequence is over. */
	RECORD_OF_ESTIMATE,
	RECORD_OF_COST,
	RECORD_OF_OFF_CPU, /* Beside the end of its slice. */
	RECORD_OF_SAMPLE,  /* Beside its PerfSample. */
};

enum {
	START_HOST = 1,
	START_EPOCH,
	START_FOLLOWS_OFF_CPU,
	START_TIMES_DEVICES,
	START_SAMPLE_HZ,

	ESTIMATE_TID = 1,
	ESTIMATE_UNSEEN_PER_SAMPLE,
	ESTIMATE_KEEPS_SAMPLES,

	COST_PID = 1,
	COST_TID,
	COST_OVERHEAD,
	COST_CALL_OVERHEAD,
	COST_CALLS,
	COST_FIRST_UNLISTED = 8, /* And one more for each further reason. */

	AWAY_PID = 1,
	AWAY_TID,
	AWAY_CPU,
	AWAY_REASON,
	AWAY_TAKER,
	AWAY_CALLSTACK_IID,

	SAMPLED_PERIOD = 1,
	SAMPLED_BRANCH,
	BRANCH_FROM = 1,
	BRANCH_TO,
	BRANCH_CYCLES,
	BRANCH_IS_MISPREDICTED,
	BRANCH_IS_PREDICTED,
};
