/* Makes ranges of the NVTX calls that an agent has reported. */
#pragma once

#include "capture/thread_calls.h"

/* In the order of the thread's own records. It may take the note's label over. */
void agent_ranges_add(struct thread_calls *thread, struct note *note);
/* A range may end on another thread, so this waits until all have had their notes up to then. */
void agent_ranges_apply_started(struct traced_process *process, struct tracking *tracking,
				uint64_t until_ns);
