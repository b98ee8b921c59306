/* Reports the processes that a signal ends. User space decides which of them matter. */
#include "flight/deaths.h"
#include "pids.bpf.h"

enum {
	RING_BYTES = 256 << 10,
	SIGNAL_BITS = 0x7f,
	SIGNAL_UNKILLABLE = 0x40,
	PF_FORKNOEXEC = 0x40,
	/* QUIT, ILL, TRAP, ABRT, BUS, FPE, SEGV, XCPU, XFSZ and SYS, on x86-64 and arm64 alike. */
	CORE_SIGNALS = 0x3f << 3 | 1 << 11 | 1 << 24 | 1 << 25 | 1U << 31,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct signal_struct___deaths {
	struct {
		int counter;
	} live;
	int group_exit_code;
	unsigned int flags;
};

struct task_struct___deaths {
	unsigned int flags;
	struct signal_struct___deaths *signal;
};

struct sigaction___deaths {
	void *sa_handler;
};

struct k_sigaction___deaths {
	struct sigaction___deaths sa;
};

#pragma clang attribute pop

struct raw_arguments {
	__u64 words[3];
};

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, RING_BYTES);
} deaths SEC(".maps");

__u32 own_pid_level;
__u64 own_pid_namespace;
__u64 lost_deaths;

SEC("raw_tp")
int find_own_namespace(void *context)
{
	const struct task_struct *task = (void *)bpf_get_current_task();
	own_pid_level = BPF_CORE_READ(task, thread_pid, level);
	own_pid_namespace = namespace_at_own_level(task);
	return 0;
}

static __always_inline const struct signal_struct___deaths *own_signal_state(void)
{
	const struct task_struct___deaths *task = (void *)bpf_get_current_task();
	return BPF_CORE_READ(task, signal);
}

static __always_inline void report(__u32 signal)
{
	const struct task_struct *task = (void *)bpf_get_current_task();
	const struct task_struct *leader = BPF_CORE_READ(task, group_leader);
	struct death death = { bpf_ktime_get_boot_ns(), own_namespace_id(leader), signal };
	if (!death.pid)
		return;
	const struct task_struct___deaths *with_flags = (const void *)leader;
	if (BPF_CORE_READ(with_flags, flags) & PF_FORKNOEXEC) {
		const struct task_struct *parent = BPF_CORE_READ(leader, real_parent, group_leader);
		death.copy_of = own_namespace_id(parent);
	}
	BPF_CORE_READ_STR_INTO(&death.name, leader, comm);
	if (bpf_ringbuf_output(&deaths, &death, sizeof(death), BPF_RB_NO_WAKEUP))
		__sync_fetch_and_add(&lost_deaths, 1);
}

SEC("raw_tp/sched_process_exit")
int report_exit(void *context)
{
	const struct signal_struct___deaths *state = own_signal_state();
	__u32 signal = BPF_CORE_READ(state, group_exit_code) & SIGNAL_BITS;
	if (signal && !BPF_CORE_READ(state, live.counter))
		report(signal);
	return 0;
}

/* A large process takes minutes to dump its core, and by its exit the stretch would be empty. */
SEC("raw_tp/signal_deliver")
int report_crash(const struct raw_arguments *context)
{
	__u32 signal = context->words[0];
	const struct k_sigaction___deaths *action = (void *)context->words[2];
	const struct signal_struct___deaths *state = own_signal_state();
	if (signal < 32 && (__u32)CORE_SIGNALS >> signal & 1 &&
	    !BPF_CORE_READ(action, sa.sa_handler) &&
	    !(BPF_CORE_READ(state, flags) & SIGNAL_UNKILLABLE))
		report(signal);
	return 0;
}

char LICENSE[] SEC("license") = "Dual BSD/GPL";
