#pragma once

#include <vmlinux.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

/* How deep gpuobs's own PID namespace is nested, and which it is. Defined in processes.bpf.c. */
extern __u32 own_pid_level;
extern __u64 own_pid_namespace;

static __always_inline __u32 id_at_level(const struct pid *pid, __u32 level)
{
	__u32 id = 0;
	const char *number = (const char *)&pid->numbers[0].nr;
	bpf_probe_read_kernel(&id, sizeof(id),
			      number + (__u64)level * bpf_core_type_size(struct upid));
	return id;
}

/* The task's id at gpuobs's depth of namespaces, or 0 if it lives further out. */
static __always_inline __u32 visible_id(const struct task_struct *task)
{
	const struct pid *pid = BPF_CORE_READ(task, thread_pid);
	return BPF_CORE_READ(pid, level) < own_pid_level ? 0 : id_at_level(pid, own_pid_level);
}

/* As the task itself knows it. */
static __always_inline __u32 innermost_id(const struct task_struct *task)
{
	const struct pid *pid = BPF_CORE_READ(task, thread_pid);
	return id_at_level(pid, BPF_CORE_READ(pid, level));
}

static __always_inline __u64 namespace_at_own_level(const struct task_struct *task)
{
	const struct pid *pid = BPF_CORE_READ(task, thread_pid);
	const char *field = (const char *)&pid->numbers[0].ns;
	__u64 namespace = 0;
	bpf_probe_read_kernel(&namespace, sizeof(namespace),
			      field + (__u64)own_pid_level * bpf_core_type_size(struct upid));
	return namespace;
}

/* The same as visible_id, for any task: one in a namespace beside gpuobs's has 0 too. */
static __always_inline __u32 own_namespace_id(const struct task_struct *task)
{
	return namespace_at_own_level(task) == own_pid_namespace ? visible_id(task) : 0;
}
