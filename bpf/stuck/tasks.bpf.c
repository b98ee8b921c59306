/* Lists the threads of the reader's PID namespace with their registers. It takes no lock. */
#include "../pids.bpf.h"
#include "../return_probes.bpf.h"

#include "system_call.bpf.h"
#include "tasks.h"

enum {
	EXITING = 0x4,
	IO_WORKER = 0x10,
	KERNEL_THREAD = 0x200000,
	WRITER_OR_WAITERS = 3,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct bpf_iter_meta___listed {
	struct seq_file *seq;
};

struct bpf_iter__task___listed {
	struct bpf_iter_meta___listed *meta;
	struct task_struct *task;
};

struct sched_entity___listed {
	__u64 sum_exec_runtime;
};

struct task_struct___listed {
	unsigned int __state; /* NOLINT: the kernel's name. */
	unsigned int flags;
	int on_cpu;
	unsigned int in_iowait : 1, frozen : 1;
	unsigned long nvcsw, nivcsw;
	struct sched_entity___listed se;
};

#pragma clang attribute pop

char LICENSE[] SEC("license") = "Dual BSD/GPL";

__u32 wanted_pid; /* 0 for all. */

/* Too large for the stack. There is one reader at a time. */
static struct task_record record;

static __always_inline __u32 flags_of(const struct task_struct *task)
{
	const struct task_struct___listed *listed = (const void *)task;
	const struct mm_struct *mm = task->mm;
	__u32 flags = 0;
	if (bpf_core_field_exists(listed->on_cpu) && BPF_CORE_READ_BITFIELD_PROBED(listed, on_cpu))
		flags |= TASK_IS_ON_CPU;
	if (BPF_CORE_READ_BITFIELD_PROBED(listed, in_iowait))
		flags |= TASK_WAITS_FOR_IO;
	if (bpf_core_field_exists(listed->frozen) && BPF_CORE_READ_BITFIELD_PROBED(listed, frozen))
		flags |= TASK_IS_FROZEN;
	if (bpf_core_field_exists(((struct rw_semaphore *)0)->count) &&
	    BPF_CORE_READ(mm, mmap_lock.count.counter) & WRITER_OR_WAITERS)
		flags |= TASK_MEMORY_IS_LOCKED;
	return flags;
}

static __always_inline void note_registers(struct task_struct *task)
{
	const struct pt_regs *regs = (const void *)bpf_task_pt_regs(task);
	record.registers.pc = program_counter(regs);
	record.registers.sp = regs->sp;
	save_registers(regs, link_register(regs), record.registers.preserved);
	record.first_argument = first_argument(regs);
	record.system_call = system_call_of(regs);
	record.thread_pointer = thread_pointer(task);
	record.stack_top = record.pid == record.tid ? task->mm->start_stack : record.thread_pointer;
	record.signature_bits = signature_bits(task);
}

static __always_inline void note_return_probes(const struct task_struct *task)
{
	const struct return_instance *pending = NULL;
	record.trampoline = 0;
	if (bpf_core_field_exists(task->utask)) {
		record.trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
		pending = BPF_CORE_READ(task, utask, return_instances);
	}
	for (int i = 0; i < MAX_PENDING_RETURNS; i++) {
		record.returns[i].entry_sp = pending ? BPF_CORE_READ(pending, stack) : 0;
		record.returns[i].address = pending ? BPF_CORE_READ(pending, orig_ret_vaddr) : 0;
		pending = pending ? BPF_CORE_READ(pending, next) : NULL;
	}
}

SEC("iter/task")
int list_task(void *raw_context)
{
	const struct bpf_iter__task___listed *context = raw_context;
	struct task_struct *task = context->task;
	const struct task_struct___listed *listed = (const void *)task;
	if (!task || !task->mm || listed->flags & (EXITING | IO_WORKER | KERNEL_THREAD))
		return 0;
	const struct task_struct *reader = (void *)bpf_get_current_task();
	__u32 level = BPF_CORE_READ(reader, thread_pid, level);
	record.pid = (__s32)id_at_level(BPF_CORE_READ(task, group_leader, thread_pid), level);
	if (wanted_pid && record.pid != wanted_pid)
		return 0;

	const struct pid *parent = BPF_CORE_READ(task, real_parent, group_leader, thread_pid);
	record.tid = (__s32)id_at_level(BPF_CORE_READ(task, thread_pid), level);
	record.parent_pid =
		BPF_CORE_READ(parent, level) < level ? 0 : (__s32)id_at_level(parent, level);
	/* Before the registers: whoever finds them unchanged later knows that those were valid. */
	record.voluntary_switches = listed->nvcsw;
	record.switches = record.voluntary_switches + listed->nivcsw;
	record.flags = flags_of(task);
	record.state = listed->__state;
	record.cpu_ns = listed->se.sum_exec_runtime;
	BPF_CORE_READ_STR_INTO(&record.name, task, comm);
	note_registers(task);
	note_return_probes(task);
	bpf_seq_write(context->meta->seq, &record, sizeof(record));
	return 0;
}
