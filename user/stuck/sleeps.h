/* Whether a thread sleeps, and in what. Nothing here waits for the thread's memory lock. */
#pragma once

#include "bpf/stuck/tasks.h"
#include "stuck/snapshot.h"

/*
 * Sets the state and the CPU share, from a listing that is `watched_ns` older than the last, if
 * there is one. The thread's call must be known.
 */
void sleep_judge(const struct task_record *first, const struct task_record *last,
		 uint64_t watched_ns, struct stuck_thread *thread);

/* Each is to be freed, and NULL if it is unknown or the thread is not asleep. */
char *sleep_reason(const struct task_record *task);
char *sleep_kernel_function(const struct task_record *task);
char *sleep_file(const struct task_record *task);
