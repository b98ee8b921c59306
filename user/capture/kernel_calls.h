/*
 * What the kernel does for one thread: it submits jobs, and waits for fences.
 *
 * A wait is held back like a call, so that one whose end was lost does not swallow what follows.
 */
#pragma once

#include "capture/thread_calls.h"
#include "tracepoints/decoder.h"

/* A zeroed one is none. */
struct fence_wait {
	bool is_open, is_reported;
	struct call call;
	struct call_names names;
};

void kernel_calls_add(struct thread_calls *thread, struct fence_wait *wait,
		      const struct tracepoint_record *record, const struct kernel_call *call);
/* The thread was seen elsewhere at that time. `why` is a constant; NULL leaves the wait open. */
void fence_wait_close(const struct thread_calls *thread, struct fence_wait *wait, uint64_t time_ns,
		      const char *why);
/* Reports it if it has been held since before that time. */
void fence_wait_report(const struct thread_calls *thread, struct fence_wait *wait,
		       uint64_t before_ns);
