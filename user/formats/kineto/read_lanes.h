/* Puts slices on tracks where they nest, and ends each in its time. */
#pragma once

#include "formats/kineto/read_places.h"

enum { MAX_OPEN_SLICES = 1000000 };

struct lanes;

/* Both must outlive it. */
struct lanes *lanes_create(const struct places *places, const struct sink *sink);
void lanes_destroy(struct lanes *lanes);

/* Emits the ends that are due by then. Times never go back. */
void lanes_advance(struct lanes *lanes, uint64_t time_ns);
/* These return a track that has been emitted. The first is for an instant or a counter. */
uint32_t lanes_track_at(struct lanes *lanes, uint32_t place, uint64_t time_ns);
uint32_t lanes_open_slice(struct lanes *lanes, uint32_t place, uint64_t time_ns, uint64_t end_ns);
/* Names the limit that has been passed, or gives NULL. */
struct error *lanes_check_limits(const struct lanes *lanes, uint64_t time_ns);
