/*
 * Returns that have not entered the ring.
 *
 * To spare a ring record, a thread keeps the return of its outermost call and sends it with its
 * next entry. In case there is none for a while, it also leaves a copy in a place that is read from
 * here. A thread does this only once it has been given a place.
 */
#pragma once

#include "capture/programs.h"

/* Does nothing if another thread has that place. */
void parking_assign(const struct programs *programs, __u32 tid, __u64 introduced_ns);
void parking_release(const struct programs *programs, __u32 tid);
/* Returns false if the thread has parked nothing, or is parking right now. */
bool parking_read(const struct programs *programs, __u32 tid, struct parked_return *parked_out);
