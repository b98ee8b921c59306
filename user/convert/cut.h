/*
 * The stage that keeps a time range of one recording.
 *
 * Events do not come in order of time, so it needs them twice. The preview finds what reaches into
 * the range from before it, and then nothing has to be copied or held back.
 */
#pragma once

#include "event/event.h"

struct cut;

/* From `from_ns` up to, but without, `to_ns`. 0 and UINT64_MAX leave that side as it is. */
struct cut *cut_create(uint64_t from_ns, uint64_t to_ns, struct sink next);
void cut_destroy(struct cut *cut);

/* Give all events to the first, and then the same to the second. */
struct sink cut_preview_sink(struct cut *cut);
struct sink cut_sink(struct cut *cut);
