/* The records of event/part.h, both ways. */
#pragma once

#include "formats/perfetto/reader_state.h"

void part_record_put(const struct event *event, byte_vector *out);
const char *read_part_record(struct trace_reader *reader, const struct proto_field *record);
