/* Unwinds a captured thread, and finds the outermost GPU call in its frames. */
#pragma once

#include "stacks/native_stack.h"
#include "stuck/capture.h"
#include "stuck/opencl_tables.h"

struct found_call {
	/* Both are lent until the files are swept. Either may be NULL, as in a stuck_call. */
	const char *function, *library;
	const struct probe *probe;
	enum api api;	/* Only with a function. */
	size_t entered; /* The outermost native frame inside the call. */
	uint64_t id;
	bool is_in_gpu_library; /* Also true in a driver's own thread, which is in no call. */
};

struct call_finder {
	struct process_view *view;
	struct points *points;
	struct opencl_tables opencl;
};

void call_finder_examine(struct call_finder *finder, const struct thread_capture *thread,
			 struct native_stack *stack_out, struct found_call *call_out);
