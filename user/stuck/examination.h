/* Looks into one process, on a thread of its own, which is left behind if that blocks. */
#pragma once

#include <stdatomic.h>

#include "process/description.h"
#include "stuck/call_finder.h"

struct examined_thread {
	struct native_stack native;
	struct found_call call;
	char *kernel_function, *file; /* Either may be NULL. */
};

struct examination {
	struct task_lister *lister; /* A reference. */
	struct gpu_files *files;    /* Allocated. An examination that is left behind takes them. */
	struct points *points;	    /* A reference. */
	int pid, live_tid;
	bool omits_description;
	bool needs_runtime;	/* Without one, it stops early. */
	atomic_bool is_stopped; /* Its own, since it may outlive the one who asks. */

	struct error *failure;
	bool has_runtime;
	struct description description;
	const struct python_interpreter *unknown_python; /* Or NULL. */
	struct python_codes codes;
	capture_vector captures;
	VECTOR(struct examined_thread) threads; /* One for each capture. */
};

/*
 * Takes an allocated one whose first part is filled. Returns false if it was left behind, and must
 * not be touched again. Once `stop` is set, it ends early with only a part. That may be NULL.
 */
bool examination_run(struct examination *examination, const atomic_bool *stop);
/* All but its files. */
void examination_destroy(struct examination *examination);
