/* What the task iterator writes for each thread. */
#pragma once

#include "abi.h"

enum { MAX_PENDING_RETURNS = 16 };

enum task_flag {
	TASK_IS_ON_CPU = 1 << 0,
	TASK_WAITS_FOR_IO = 1 << 1,
	TASK_IS_FROZEN = 1 << 2,
	/* A writer holds its memory lock or waits for it, so a read of its memory would wait too.
	 */
	TASK_MEMORY_IS_LOCKED = 1 << 3,
};

struct task_registers {
	__u64 pc, sp;
	__u64 preserved[COPIED_REGISTERS];
};

struct task_record {
	__s32 pid, tid, parent_pid; /* In the reader's PID namespace. */
	__u32 flags;
	__u32 state;	   /* The kernel's. */
	__s32 system_call; /* Negative outside of one. */
	char name[16];
	__u64 cpu_ns, voluntary_switches, switches;
	/* As they were when it last entered the kernel, so out of date while it is on a CPU. */
	struct task_registers registers;
	__u64 first_argument;
	__u64 thread_pointer, stack_top, signature_bits;
	/* What return probes have put on its stack or 0, and what they took. The latest first. */
	__u64 trampoline;
	struct pending_return {
		__u64 entry_sp, address;
	} returns[MAX_PENDING_RETURNS];
};
