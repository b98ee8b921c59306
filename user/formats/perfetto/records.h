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
	RECORD_OF_MAPPING,
	RECORD_OF_PART_BEGIN = 16,
	RECORD_OF_PART_END,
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
	SAMPLED_LACKS_STACK,
	SAMPLED_CHAIN_IID,
	SAMPLED_LACKS_CPU,
	SAMPLED_IS_FROM_PERF,
	SAMPLED_LACKS_TIME,
	SAMPLED_LACKS_CALLERS,
	SAMPLED_IS_REPEAT,
	SAMPLED_EVENT_NAME,
	SAMPLED_EVENT_COUNT,
	BRANCH_FROM = 1,
	BRANCH_TO,
	BRANCH_CYCLES,
	BRANCH_IS_MISPREDICTED,
	BRANCH_IS_PREDICTED,
	BRANCH_IS_IN_TRANSACTION,
	BRANCH_IS_ABORT,
	BRANCH_IS_NOT_TAKEN,
	BRANCH_MORE_FIELDS,
	BRANCH_FROM_FRAME_IID,
	BRANCH_TO_FRAME_IID,

	MAPPED_PID = 1,
	MAPPED_TID,
	MAPPED_START,
	MAPPED_END,
	MAPPED_OFFSET,
	MAPPED_PATH,
	MAPPED_BUILD_ID,
	MAPPED_FILE_IDENTITY,
	MAPPED_PROTECTION,
};

/* Opens a record of that kind in a packet that is open. Close it with record_close. */
struct open_record {
	size_t record, content;
};
struct open_record record_open(byte_vector *out, enum record_kind kind);
void record_close(byte_vector *out, struct open_record open);
/* Ends the open payload, and opens a record in its place. Returns what to end before that. */
size_t record_follow_payload(size_t *payload, enum record_kind kind, byte_vector *out);

/* Only the fields. */
void record_put_start(const struct recording_start *start, byte_vector *out);

/* Each appends a whole packet. */
void record_put_head(byte_vector *out);
void record_put_track_end(uint32_t sequence_id, uint64_t time_ns, byte_vector *out);
/* Takes EVENT_START, EVENT_END, EVENT_ESTIMATE, EVENT_MAPPING and EVENT_THREAD_COST. */
void record_put_event(const struct event *event, byte_vector *out);
