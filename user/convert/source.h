/* An input of any format, as events. `convert` and `report` share it. For one thread. */
#pragma once

#include "convert/recognition.h"
#include "formats/perfetto/trace_reader.h"

struct source {
	struct input *input;
	enum input_format format;
	struct trace_reading reading; /* Once a Perfetto trace has been played. */
};

/* "-" is standard input. Call source_deinit also after an error. */
struct error *source_open(const char *path, struct source *source_out);
void source_deinit(struct source *source);

/* Once only: every event, from EVENT_START to EVENT_END, unless there is an error. */
struct error *source_play(struct source *source, const struct sink *sink);
/* The same for a conversion, which refuses a damaged trace, and warns of one that is cut short. */
struct error *source_play_strictly(struct source *source, const struct sink *sink);
/* For one that was read by other means: warns of its early end, if it had one. */
void source_warn_of_cut(const struct source *source);
