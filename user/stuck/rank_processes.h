/* Finds the one process that stands for each rank. Launchers and data loaders have its label too.
 */
#pragma once

#include "stuck/places.h"

/* Appends each with its main thread. Without labels, it takes processes that look like peers. */
void rank_processes_find(const struct stuck_snapshot *snapshot, member_vector *ranks);

/* Whether it is in a call that can last until a device or another rank is done. */
bool thread_waits_for_gpu(const struct stuck_thread *thread);
/* The main thread if that is in any call, or else the first that waits; or NULL. */
const struct stuck_thread *process_waiter(const struct stuck_process *process);
