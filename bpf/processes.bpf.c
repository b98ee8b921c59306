/* Questions about processes that /proc cannot answer. User space runs these on demand. */
#include "processes.h"
#include "hints.bpf.h"
#include "pids.bpf.h"

enum { PROCESSES_PER_RUN = 256 };

__u32 own_pid_level;
__u64 own_pid_namespace;
__u32 own_exec_id;
struct lock_walk lock_walk;

SEC("raw_tp")
int find_own_namespace(void *context)
{
	const struct task_struct *task = (void *)bpf_get_current_task();
	own_pid_level = BPF_CORE_READ(task, thread_pid, level);
	own_pid_namespace = namespace_at_own_level(task);
	own_exec_id = BPF_CORE_READ(task, self_exec_id);
	return 0;
}

/* Global, so that the verifier checks it once and not for every turn of the loop. */
__noinline int visit_next_process(__u64 own_node)
{
	const struct list_head *node = (void *)lock_walk.cursor;
	const struct list_head *next = BPF_CORE_READ(node, next);
	if (!next || BPF_CORE_READ(next, prev) != node)
		return WALK_DERAILED;
	if ((__u64)next == own_node)
		return WALK_DONE;
	lock_walk.cursor = (__u64)next;

	const struct task_struct *task = NULL;
	task = (void *)((const char *)next -
			__builtin_preserve_field_info(task->tasks, BPF_FIELD_BYTE_OFFSET));
	const struct mm_struct *mm = BPF_CORE_READ(task, mm);
	if (!mm || !BPF_CORE_READ(mm, mmap_lock.count.counter))
		return WALK_MORE;

	__u32 index = lock_walk.holder_count;
	if (index >= MAX_LOCK_HOLDERS)
		return WALK_DERAILED;
	struct lock_holder *holder = &lock_walk.holders[AT_MOST(index, MAX_LOCK_HOLDERS - 1)];
	lock_walk.holder_count = index + 1;
	holder->host_pid = BPF_CORE_READ(task, tgid);
	holder->pid = own_namespace_id(task);
	BPF_CORE_READ_STR_INTO(&holder->name, task, comm);
	return WALK_MORE;
}

/*
 * Lists the processes whose memory lock is held right now, without taking any lock. It follows the
 * kernel's own list, because a task iterator would miss those outside gpuobs's PID namespace.
 */
SEC("raw_tp")
int find_lock_holders(void *context)
{
	const struct task_struct *task = (void *)bpf_get_current_task();
	if (!bpf_core_field_exists(((struct rw_semaphore *)0)->count)) {
		lock_walk.status = WALK_UNSUPPORTED;
		return 0;
	}

	const struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	__u64 own_node = (__u64)&leader->tasks;
	if (!lock_walk.cursor)
		lock_walk.cursor = own_node;
	int status = WALK_MORE;
	for (int i = 0; i < PROCESSES_PER_RUN && status == WALK_MORE; i++)
		status = visit_next_process(own_node);
	lock_walk.status = status;
	return 0;
}
