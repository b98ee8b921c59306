/* Ends a worker that owns an observer, whose threads and helpers must not outlast a recording. */
#pragma once

#include "base/worker.h"

/*
 * Call it once the look has been told to stop. The worker may be NULL. `release` runs after the
 * worker has ended: mostly in this call, but on another thread if that takes long.
 */
void look_worker_end(struct worker *worker, void (*release)(void *context), void *context);
