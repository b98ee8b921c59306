/*
 * Copies the registers, stacks and Python frames of a process's threads while they go on.
 *
 * A copy of a thread that is off the CPU is exact if the thread has not run by a second listing.
 * One that is on a CPU is sampled instead.
 */
#pragma once

#include <stdatomic.h>

#include "stuck/python_reader.h"
#include "stuck/tasks.h"
#include "unwind/stack_image.h"

struct thread_capture {
	struct task_record task;
	uint64_t seen_ns;
	bool has_copy, is_exact, has_ended;
	char *failure; /* Why it has no copy; or NULL. */
	struct stack_copy copy;
	struct stack_image image;
	struct python_frames python;
};

typedef VECTOR(struct thread_capture) capture_vector;

/* Fills an empty vector. Once `stop` is set, the remaining threads get no copy. */
struct error *capture_threads(struct task_lister *lister, int pid, struct python_reader *python,
			      const atomic_bool *stop, capture_vector *threads);
void capture_vector_deinit(capture_vector *threads);
