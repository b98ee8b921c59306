/* Tells BPF whose threads to follow on and off the CPU. */
#include <stdlib.h>

#include "base/file.h"
#include "capture/prober_state.h"
#include "process/procfs.h"

enum {
	/* A data loader's workers are a GPU user's children, or those of its fork server. */
	GENERATIONS_FOLLOWED = 3,
	MAX_CHILDREN_BYTES = 1 << 16,
};

void prober_set_followed(struct prober *prober, struct process *process, unsigned int generations)
{
	if (prober->options.following == FOLLOW_NONE || process->pid >= PID_LIMIT)
		return;
	volatile __u8 *bits = &prober->options.proven->programs->followed_pids[process->pid / 8];
	uint8_t bit = 1U << process->pid % 8;
	*bits = generations ? *bits | bit : *bits & ~bit;
	prober->adoptions += generations && !process->followed_generations;
	prober->followed += !!generations - !!process->followed_generations;
	process->followed_generations = generations;
}

void prober_follow_new_program(struct prober *prober, struct process *process,
			       const struct change *change)
{
	const struct process *parent = hashmap_get(&prober->processes, change->parent_pid);
	bool is_start = change->kind == CHANGE_START;
	if (prober->options.following == FOLLOW_ALL) {
		/* Until its exec, a command is a copy of gpuobs. */
		if (is_start && !parent && prober->options.is_command)
			return;
		prober_set_followed(prober, process, GENERATIONS_FOLLOWED);
	} else if (is_start && parent && parent->followed_generations) {
		prober_set_followed(prober, process, parent->followed_generations - 1);
	}
}

static void list_children(int pid, int_vector *children)
{
	int_vector tids = { 0 };
	procfs_list_threads(pid, &tids);
	vector_for_each(tid, &tids) {
		AUTO_FREE char *path = must_format("/proc/%d/task/%d/children", pid, *tid);
		AUTO_FREE char *text = file_read_all(path, MAX_CHILDREN_BYTES, &(size_t){ 0 });
		char *cursor = text;
		for (long child; text && (child = strtol(cursor, &cursor, 10)) > 0;)
			vector_push(children, (int)child);
	}
	vector_deinit(&tids);
}

void prober_follow_gpu_user(struct prober *prober, struct process *process)
{
	if (prober->options.following != FOLLOW_GPU_USERS || !process->libraries.count ||
	    process->borrows_memory || process->followed_generations == GENERATIONS_FOLLOWED)
		return;
	int_vector pids = { 0 };
	vector_push(&pids, process->pid);
	for (unsigned int generations = GENERATIONS_FOLLOWED; generations; generations--) {
		int_vector children = { 0 };
		vector_for_each(pid, &pids) {
			struct process *target = hashmap_get(&prober->processes, *pid);
			if (!target || target->followed_generations >= generations)
				continue;
			prober_set_followed(prober, target, generations);
			python_target_publish(&target->python, prober->options.proven->programs,
					      *pid);
			if (generations > 1)
				list_children(*pid, &children);
		}
		vector_deinit(&pids);
		pids = children;
	}
	vector_deinit(&pids);
}
