#include "stuck/targets.h"

#include <unistd.h>

#include "base/clock.h"

#define LOCK_PAUSE_NS (10 * NS_PER_MS)

enum { LOCK_CHECKS = 20, MAX_ANCESTORS = 256 };

static void list_processes(const task_vector *tasks, target_vector *processes)
{
	vector_for_each(task, tasks) {
		if (!processes->count || processes->items[processes->count - 1].pid != task->pid)
			vector_push(processes, (struct stuck_target){ task->pid, task });
		struct stuck_target *process = &processes->items[processes->count - 1];
		process->thread_count++;
		process->is_wedged = task->flags & TASK_MEMORY_IS_LOCKED;
	}
}

static const struct stuck_target *parent_of(const target_vector *processes,
					    const struct stuck_target *child)
{
	int pid = child->threads[0].parent_pid;
	size_t count = vector_count_up_to(processes, pid, pid);
	return count && processes->items[count - 1].pid == pid ? &processes->items[count - 1]
							       : NULL;
}

static bool is_named(const struct stuck_request *request, int pid)
{
	for (size_t i = 0; i < request->pid_count; i++) {
		if (request->pids[i] == pid)
			return true;
	}
	return false;
}

/* Also counts its ancestors. */
static bool is_wanted(const struct stuck_request *request, const target_vector *processes,
		      struct stuck_target *process)
{
	/* The nearest decides: gpuobs may run under the target, or the target under gpuobs. */
	bool is_picked = is_named(request, process->pid), is_own = process->pid == getpid();
	for (const struct stuck_target *above = parent_of(processes, process);
	     above && process->ancestors < MAX_ANCESTORS; above = parent_of(processes, above)) {
		process->ancestors++;
		is_picked |= !is_own && request->with_descendants && is_named(request, above->pid);
		is_own |= above->pid == getpid();
	}
	if (request->pid_count)
		return is_picked;
	return !is_own && (!request->cgroup || !cgroup_target_is_set(request->cgroup) ||
			   cgroup_target_holds(request->cgroup, process->pid, NULL));
}

/* A healthy process holds the lock only for moments. */
static struct error *clear_passing_locks(struct task_lister *lister, target_vector *targets)
{
	task_vector tasks = { 0 };
	struct error *err = NULL;
	for (int check = 0; check < LOCK_CHECKS && !err; check++) {
		bool has_suspect = false;
		vector_for_each(target, targets) {
			const struct task_record *task =
				tasks_find(&tasks, target->pid, target->threads[0].tid);
			target->is_wedged &=
				!check || (task && task->flags & TASK_MEMORY_IS_LOCKED);
			has_suspect |= target->is_wedged;
		}
		if (!has_suspect)
			break;
		clock_sleep(LOCK_PAUSE_NS);
		err = task_lister_read(lister, 0, &tasks);
	}
	vector_deinit(&tasks);
	return err;
}

static int compare_targets(const void *left, const void *right)
{
	const struct stuck_target *a = left, *b = right;
	return a->ancestors != b->ancestors ? COMPARE(a->ancestors, b->ancestors)
					    : COMPARE(a->pid, b->pid);
}

struct error *stuck_targets_find(struct task_lister *lister, const struct stuck_request *request,
				 task_vector *tasks, target_vector *targets)
{
	struct error *err = task_lister_read(lister, 0, tasks);
	if (err)
		return err;
	target_vector processes = { 0 };
	list_processes(tasks, &processes);
	vector_for_each(process, &processes) {
		if (is_wanted(request, &processes, process))
			vector_push(targets, *process);
	}
	vector_deinit(&processes);
	vector_sort(targets, compare_targets);
	return clear_passing_locks(lister, targets);
}
