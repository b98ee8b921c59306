/* The source that reads the text of `perf script` into mappings and samples. */
#pragma once

#include "event/event.h"
#include "formats/input.h"

/* Whether a file that starts with these bytes is such text. */
bool perf_script_is(const char *head, size_t size);
/* Every event, from EVENT_START to EVENT_END. The text has no wall clock. */
struct error *perf_script_read(struct input *input, const struct sink *sink);
