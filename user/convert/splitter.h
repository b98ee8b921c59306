/*
 * The stage that takes a merged trace apart. The next sink gets each part as its input was: from
 * EVENT_START to EVENT_END, with its own times, numbers and names. Any other trace passes through.
 */
#pragma once

#include "event/event.h"

struct splitter;

/* With `joins`, a part that is joined goes on in the recording before it, on that one's clock. */
struct splitter *splitter_create(struct sink next, bool joins);
void splitter_destroy(struct splitter *splitter);
struct sink splitter_sink(struct splitter *splitter);
/* Of the input that the events at hand were in; NULL if the trace is not merged. */
const char *splitter_part_name(const struct splitter *splitter);
