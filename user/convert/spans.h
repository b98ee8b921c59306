/* What calls, foreign slices, gaps and jobs have in common: they begin and end on some lane. */
#pragma once

#include "event/event.h"

enum span_edge { NO_EDGE, SPAN_BEGINS, SPAN_IS_INSTANT, SPAN_ENDS };

/* The spans of a lane nest. A gap or a job has one to itself. */
enum span_edge span_edge_of(const struct event *event, uint64_t *lane_out);
bool lane_is_for_one_span(uint64_t lane);
/* Ends the lane's innermost span before its time. `why` is constant. */
void span_end_early(uint64_t lane, uint64_t time_ns, const char *why, const struct sink *sink);

struct hashed_text hashed_text_of(const char *text);
