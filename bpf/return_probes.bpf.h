/* Sees through the return probes that a thread is under. */
#pragma once

#include "arch.bpf.h"

#include <bpf/bpf_core_read.h>

/* The kernel's own limit for pending return probes. */
enum { MAX_RETURN_PROBES = 64 };

/* What a return probe puts in place of the return address. */
static __always_inline __u64 return_trampoline(const struct task_struct *task)
{
	return task->mm->uprobes_state.xol_area->vaddr;
}

/* What a return probe, ours or another tool's, has taken out of a slot; or 0. */
__noinline __u64 hidden_return_address(__u64 slot)
{
	const struct task_struct *task = (void *)bpf_get_current_task();
	const struct return_instance *pending = BPF_CORE_READ(task, utask, return_instances);
	for (int i = 0; i < MAX_RETURN_PROBES && pending; i++) {
		if (is_return_slot(slot, BPF_CORE_READ(pending, stack)))
			return BPF_CORE_READ(pending, orig_ret_vaddr);
		pending = BPF_CORE_READ(pending, next);
	}
	return 0;
}
