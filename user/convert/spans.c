#include "convert/spans.h"

#include <string.h>

#include "base/hashmap.h"

enum lane_kind { LANE_OF_CALLS, LANE_OF_SLICES, LANE_OF_JOB, FIRST_LANE_OF_GAP };

enum { KIND_BITS = 4 };

static enum span_edge on_lane(enum span_edge edge, unsigned int kind, uint64_t id,
			      uint64_t *lane_out)
{
	*lane_out = id << KIND_BITS | kind;
	return edge;
}

enum span_edge span_edge_of(const struct event *event, uint64_t *lane_out)
{
	enum event_kind kind = event->kind;
	switch (kind) {
	case EVENT_CALL_BEGIN:
	case EVENT_CALL_INSTANT:
		return on_lane(kind == EVENT_CALL_BEGIN ? SPAN_BEGINS : SPAN_IS_INSTANT,
			       LANE_OF_CALLS, (uint32_t)event->call->tid, lane_out);
	case EVENT_CALL_END:
		return on_lane(SPAN_ENDS, LANE_OF_CALLS, (uint32_t)event->call_end->tid, lane_out);
	case EVENT_FOREIGN_BEGIN:
	case EVENT_FOREIGN_INSTANT:
		return on_lane(kind == EVENT_FOREIGN_BEGIN ? SPAN_BEGINS : SPAN_IS_INSTANT,
			       LANE_OF_SLICES, event->foreign_slice->track, lane_out);
	case EVENT_FOREIGN_END:
		return on_lane(SPAN_ENDS, LANE_OF_SLICES, event->foreign_slice->track, lane_out);
	case EVENT_JOB_BEGIN:
	case EVENT_JOB_END:
		return on_lane(kind == EVENT_JOB_BEGIN ? SPAN_BEGINS : SPAN_ENDS, LANE_OF_JOB,
			       event->job->span, lane_out);
	case EVENT_GAP_BEGIN:
	case EVENT_GAP_END:
		return on_lane(kind == EVENT_GAP_BEGIN ? SPAN_BEGINS : SPAN_ENDS,
			       FIRST_LANE_OF_GAP + event->gap->subject, event->gap->id, lane_out);
	default:
		return NO_EDGE;
	}
}

static unsigned int kind_of(uint64_t lane)
{
	return lane & ((1 << KIND_BITS) - 1);
}

bool lane_is_for_one_span(uint64_t lane)
{
	return kind_of(lane) >= LANE_OF_JOB;
}

struct hashed_text hashed_text_of(const char *text)
{
	return (struct hashed_text){ text, strlen(text), hash_bytes(text, strlen(text), 0) };
}

void span_end_early(uint64_t lane, uint64_t time_ns, const char *why, const struct sink *sink)
{
	uint64_t id = lane >> KIND_BITS;
	if (kind_of(lane) == LANE_OF_CALLS) {
		struct call_end end = { (int)id, { .incomplete = why } };
		sink_emit(sink, (struct event){ EVENT_CALL_END, time_ns, .call_end = &end });
	} else if (kind_of(lane) == LANE_OF_SLICES) {
		struct foreign_arg mark = { hashed_text_of("incomplete"), VALUE_TEXT,
					    .text = hashed_text_of(why) };
		struct foreign_slice end = {
			id, hashed_text_of(""), hashed_text_of(""), { &mark, 1 }
		};
		sink_emit(sink,
			  (struct event){ EVENT_FOREIGN_END, time_ns, .foreign_slice = &end });
	} else if (kind_of(lane) == LANE_OF_JOB) {
		struct job_span end = { id, .incomplete = why };
		sink_emit(sink, (struct event){ EVENT_JOB_END, time_ns, .job = &end });
	} else {
		struct gap end = { id, .subject = kind_of(lane) - FIRST_LANE_OF_GAP };
		sink_emit(sink, (struct event){ EVENT_GAP_END, time_ns, .gap = &end });
	}
}
