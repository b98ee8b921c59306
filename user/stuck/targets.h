/* Picks the processes that a request may mean, without touching their memory. */
#pragma once

#include "stuck/observer.h"
#include "stuck/tasks.h"

struct stuck_target {
	int pid;
	const struct task_record *threads; /* The first thread first, unless that has ended. */
	size_t thread_count;
	size_t ancestors;
	bool is_wedged; /* Its memory lock stays held. */
};

typedef VECTOR(struct stuck_target) target_vector;

/* Lists all tasks, into which the targets then point. A parent comes before its children. */
struct error *stuck_targets_find(struct task_lister *lister, const struct stuck_request *request,
				 task_vector *tasks, target_vector *targets);
