/* Looks into one process, on a thread of its own, which is left behind if that blocks. */
#pragma once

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
	bool needs_runtime; /* Without one, it stops early. */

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
 * not be touched again.
 */
bool examination_run(struct examination *examination);
/* All but its files. */
void examination_destroy(struct examination *examination);
