/* Joins what the agent wrote on a thread with the calls that the probes saw on it. */
#pragma once

#include "timing/timed_process.h"
#include "tracking/tracked_call.h"

struct thread_calls;

/* A zeroed one knows nothing. */
struct thread_notes {
	uint32_t own_tid; /* As the process knows it. */
	uint32_t breaks;
	bool has_ranges;
	uint64_t last_range_ns;
	/* What a probe on a shared NVTX library has just done, which the agent then reports too. */
	enum effect probed_effect;
};

/* These take only threads of a process that has a `timed`. */

void thread_notes_apply(struct thread_calls *thread, uint64_t until_ns);
void thread_notes_begin_call(struct thread_calls *thread, const struct tracked_call *held);
/*
 * `outcome` is NULL if no return was seen, and else gets the work that the call's begin could not
 * name. Returns a reference to the wait that its end has to be held for, or NULL.
 */
struct wait *thread_notes_end_call(struct thread_calls *thread, struct tracked_call *held,
				   uint64_t time_ns, struct call_args *outcome);
/* Whether it is inside a call that may yet submit work. */
bool thread_notes_expects_submission(const struct thread_calls *thread);
