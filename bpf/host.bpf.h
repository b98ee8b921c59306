/*
 * The programs that follow the targets' threads off the CPU, and sample them on it.
 *
 * A stack can be read only as its thread leaves the CPU, before it is known for how long. So stacks
 * are rationed by their cost, and a short absence is listed only if it was given one.
 */
#pragma once

#include "host_threads.bpf.h"

enum {
	TASK_IS_UNINTERRUPTIBLE = 0x2,
	TASK_IS_STOPPED = 0x4,
	TASK_IS_TRACED = 0x8,
	TASK_IS_KERNELS = 0x200000,
	/* An idle CPU takes a while to wake up. That is no wait for a CPU. */
	MAX_WAKE_LATENCY_NS = 1000000,
	PLACE_BITS = 6,
	BRIEF_CREDIT_SHIFT = 4,
};

const volatile __u32 gpuobs_pid;
const volatile __u8 takes_branches;

/* The GIL's mutex and condition are the only ones inside _PyRuntime, so no symbol is needed. */
static __always_inline bool is_gil(__u32 pid, __u64 futex)
{
	const struct python_layout *layout = bpf_map_lookup_elem(&python_processes, &pid);
	return layout && futex - layout->runtime < layout->runtime_bytes;
}

static __always_inline __u8 blocked_reason(const struct task_struct *task,
					   const struct pt_regs *regs, __u32 pid)
{
	__u8 kind = system_call_kind(regs);
	if (task->__state & TASK_IS_UNINTERRUPTIBLE &&
	    (kind == SYSTEM_CALL_FILE || BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait)))
		return AWAY_DISK;
	if (task->__state & (TASK_IS_STOPPED | TASK_IS_TRACED))
		return AWAY_OTHER;
	if (kind == SYSTEM_CALL_FUTEX)
		return is_gil(pid, first_argument(regs)) ? AWAY_GIL : AWAY_LOCK;
	if (kind == SYSTEM_CALL_SLEEP ||
	    (kind == SYSTEM_CALL_SELECT && !(__u32)first_argument(regs)) ||
	    (kind == SYSTEM_CALL_POLL && !(__u32)second_argument(regs)))
		return AWAY_SLEEP;
	return kind == SYSTEM_CALL_LOCK	  ? AWAY_LOCK
	       : kind == SYSTEM_CALL_DISK ? AWAY_DISK
					  : AWAY_OTHER;
}

/* Both versions of cgroups throttle the same run queues. */
static __always_inline void begin_wait_for_cpu(struct host_thread *thread,
					       const struct task_struct *task, __u64 now_ns)
{
	bool is_throttled = false;
	if (bpf_core_field_exists(((struct cfs_rq *)0)->throttle_count)) {
		const struct cfs_rq *queue = task->se.cfs_rq;
		is_throttled = queue->throttle_count;
		if (bpf_core_field_exists(queue->throttled_clock_pelt_time)) {
			thread->queue = (__u64)queue;
			thread->queue_throttled_ns = queue->throttled_clock_pelt_time;
		}
	}
	thread->absence.runnable_reason = is_throttled ? AWAY_QUOTA : AWAY_PREEMPTED;
	thread->absence.runnable_ns = now_ns;
}

/* Another thread may have used up the quota while this one was waiting for its turn. */
static __always_inline bool was_mostly_throttled(const struct host_thread *thread, __u64 waited_ns)
{
	const struct cfs_rq *queue = (void *)thread->queue;
	if (!bpf_core_field_exists(queue->throttled_clock_pelt_time))
		return false;
	__u64 throttled_ns = BPF_CORE_READ(queue, throttled_clock_pelt_time);
	return throttled_ns > thread->queue_throttled_ns + waited_ns / 2;
}

static __noinline __u8 taker_of(const struct task_struct *task, const struct task_struct *other)
{
	if (other->tgid == task->tgid)
		return TAKEN_BY_OWN_PROCESS;
	if (other->flags & TASK_IS_KERNELS)
		return TAKEN_BY_UNKNOWN;
	/* Its children are its helpers, but for a command. */
	__u32 pid = visible_pid(other);
	return pid == gpuobs_pid ||
			       (!is_followed(pid) && visible_pid(other->real_parent) == gpuobs_pid)
		       ? TAKEN_BY_GPUOBS
		       : TAKEN_BY_OTHER_PROCESS;
}

static __always_inline void leave_cpu(struct task_struct *task, __u32 tid, bool is_preempted,
				      const struct task_struct *next, __u64 now_ns)
{
	struct host_thread *thread = own_thread(task, tid);
	if (!thread)
		return;
	const struct pt_regs *regs = (void *)bpf_task_pt_regs(task);
	struct absence *absence = &thread->absence;
	*absence = (struct absence){ absence->arrived_ns, .cpu = bpf_get_smp_processor_id() };
	thread->totals.switches++;
	bool has_place = system_call_kind(regs) != SYSTEM_CALL_EXEC;
	if (is_preempted || !task->__state) {
		begin_wait_for_cpu(thread, task, now_ns);
		absence->taker = taker_of(task, next);
	} else {
		absence->blocked_reason = blocked_reason(task, regs, thread->pid);
		absence->place = hash_mix(regs->sp, program_counter(regs)) >> (64 - PLACE_BITS);
		/* The hold of a command stops it at each system call. */
		has_place &= !(task->__state & TASK_IS_TRACED);
	}
	barrier();
	absence->left_ns = now_ns;

	/* So a thread that switches all the time still has a stack when it stops somewhere else. */
	bool is_brief = thread->brief_places >> (absence->place & 63) & 1;
	__u64 credit_ns =
		STACK_CREDIT_NS >> (is_brief ? BRIEF_CREDIT_SHIFT : !!absence->runnable_ns);
	if (!has_place || !may_take_stack(thread, HOOK_OF_SWITCHES, now_ns, credit_ns))
		return;
	absence->is_chosen = true;
	if (!hook_takes_stacks[HOOK_OF_SWITCHES]) {
		pay_for_stack(thread, HOOK_OF_SWITCHES, now_ns, 0);
		return;
	}
	struct host_scratch *scratch = begin_record(thread, HOOK_OF_SWITCHES, RECORD_ABSENCE_STACK);
	if (!scratch)
		return;
	scratch->record.left_ns = now_ns;
	finish_record(scratch, thread, HOOK_OF_SWITCHES, now_ns, true);
}

/* `previous` has had the CPU until now. */
static __always_inline void end_wait_for_cpu(struct host_thread *thread,
					     const struct task_struct *task,
					     const struct task_struct *previous, __u64 now_ns)
{
	struct absence *absence = &thread->absence;
	__u64 waited_ns = now_ns - absence->runnable_ns;
	bool was_blocked = absence->runnable_ns != absence->left_ns;
	if (!absence->runnable_ns ||
	    (was_blocked && !previous->pid && waited_ns < MAX_WAKE_LATENCY_NS)) {
		absence->runnable_ns = now_ns;
		return;
	}
	if (waited_ns < SHORTEST_LISTED_NS)
		return;
	if (was_mostly_throttled(thread, waited_ns))
		absence->runnable_reason = AWAY_QUOTA;
	/* Of the first and the last to run in its place, the one that had more of the time. */
	__u64 last_ran_ns = previous->se.sum_exec_runtime - previous->se.prev_sum_exec_runtime;
	if (previous->pid && (absence->taker == TAKEN_BY_UNKNOWN || last_ran_ns > waited_ns / 2))
		absence->taker = taker_of(task, previous);
}

static __noinline bool send_absence(const struct host_thread *thread,
				    const struct task_struct *task, __u64 now_ns)
{
	struct absence_record record = {
		.header = { now_ns, thread->pid, thread->tid, .type = RECORD_ABSENCE },
		.absence = thread->absence,
		.next_cpu = bpf_get_smp_processor_id(),
	};
	BPF_CORE_READ_INTO(&record.name, task, comm);
	bool is_sent = send_host_record(&record, sizeof(record), false);
	if (!is_sent)
		count_lost_host_event();
	return is_sent;
}

static __always_inline void regain_cpu(const struct task_struct *task, __u32 tid,
				       const struct task_struct *previous, __u64 now_ns)
{
	struct host_thread *thread = find_thread(task, tid);
	if (!thread || !thread->absence.left_ns)
		return;
	struct absence *absence = &thread->absence;
	/* The clock may differ a little between CPUs. */
	if (now_ns < absence->left_ns)
		now_ns = absence->left_ns;
	if (absence->runnable_ns > now_ns)
		absence->runnable_ns = now_ns;
	end_wait_for_cpu(thread, task, previous, now_ns);

	__u64 away_ns = now_ns - absence->left_ns, place_bit = 1ULL << (absence->place & 63);
	if (away_ns < ALWAYS_LISTED_NS)
		thread->brief_places |= place_bit;
	else
		thread->brief_places &= ~place_bit;
	if (away_ns < (absence->is_chosen ? SHORTEST_LISTED_NS : ALWAYS_LISTED_NS) ||
	    !send_absence(thread, task, now_ns)) {
		__u64 *sums = thread->totals.unlisted_ns;
		sums[AT_MOST(absence->blocked_reason, AWAY_OTHER)] +=
			absence->runnable_ns - absence->left_ns;
		sums[AT_MOST(absence->runnable_reason, AWAY_OTHER)] +=
			now_ns - absence->runnable_ns;
	}
	absence->left_ns = 0;
	absence->arrived_ns = now_ns;
}

SEC("tp_btf/sched_switch")
int on_switch(const __u64 *arguments)
{
	struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
	__u32 previous_tid = followed_tid(previous), next_tid = followed_tid(next);
	if (!previous_tid && !next_tid)
		return 0;
	__u64 now_ns = bpf_ktime_get_boot_ns();
	if (next_tid)
		regain_cpu(next, next_tid, previous, now_ns);
	if (previous_tid)
		leave_cpu(previous, previous_tid, (__u8)arguments[0], next, now_ns);
	return 0;
}

/* Unlike sched_waking, it holds the run queue's lock, and so cannot overtake the switch. */
SEC("tp_btf/sched_wakeup")
int on_wakeup(const __u64 *arguments)
{
	const struct task_struct *task = (void *)arguments[0];
	__u32 tid = followed_tid(task);
	struct host_thread *thread = tid ? find_thread(task, tid) : NULL;
	if (!thread || !thread->absence.left_ns || thread->absence.runnable_ns)
		return 0;
	__u64 now_ns = bpf_ktime_get_boot_ns(), left_ns = thread->absence.left_ns;
	begin_wait_for_cpu(thread, task, now_ns > left_ns ? now_ns : left_ns + 1);
	return 0;
}

static __always_inline bool is_blocked(const struct task_struct *task)
{
	/* Its type differs by kernel. */
	return task->__state && !BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

/* Those that were blocked before they were followed, and may never run again. */
SEC("iter/task")
int find_blocked_threads(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	if (!task)
		return 0;
	__u32 tid = followed_tid(task);
	__u64 switches = task->nvcsw;
	if (!tid || !is_blocked(task))
		return 0;
	struct host_thread *thread = add_thread(task, tid, BPF_NOEXIST);
	if (!thread)
		return 0;
	thread->absence.blocked_reason =
		blocked_reason(task, (void *)bpf_task_pt_regs(task), thread->pid);
	barrier();
	/* It may have woken meanwhile. */
	if (task->nvcsw == switches && is_blocked(task))
		thread->absence.left_ns = thread->introduced_ns;
	return 0;
}

/* The context starts with the registers of what was interrupted. */
SEC("perf_event")
int on_sample(struct pt_regs *interrupted)
{
	struct task_struct *task = bpf_get_current_task_btf();
	__u32 tid = followed_tid(task);
	struct host_thread *thread = tid ? own_thread(task, tid) : NULL;
	struct host_scratch *scratch =
		thread ? begin_record(thread, HOOK_OF_SAMPLES, RECORD_CPU_SAMPLE) : NULL;
	if (!scratch)
		return 0;
	__u64 now_ns = bpf_ktime_get_boot_ns();
	thread->totals.samples++;
	struct host_stack_record *record = &scratch->record;
	record->is_in_kernel = (__s64)program_counter(interrupted) < 0;
	if (takes_branches) {
		long bytes = bpf_read_branch_records((void *)interrupted, record->words,
						     MAX_BRANCHES * BRANCH_WORDS * 8, 0);
		record->branch_count = bytes > 0 ? (__u64)bytes / (BRANCH_WORDS * 8UL) : 0;
	}
	bool with_stack = hook_takes_stacks[HOOK_OF_SAMPLES] &&
			  system_call_kind((void *)bpf_task_pt_regs(task)) != SYSTEM_CALL_EXEC &&
			  may_take_stack(thread, HOOK_OF_SAMPLES, now_ns, STACK_CREDIT_NS);
	if (!finish_record(scratch, thread, HOOK_OF_SAMPLES, now_ns, with_stack))
		count_lost_host_event();
	return 0;
}
