/* What host.bpf.h and user space agree on: the targets' threads on and off the CPU. */
#pragma once

#include "calls.h"

enum {
	PID_LIMIT = 1 << 22,
	MAX_HOST_THREADS = 8192,
	SYSTEM_CALLS = 512,
	MAX_BRANCHES = 32,
	BRANCH_WORDS = 3, /* Of a perf_branch_entry. */
	/* A shorter absence is only summed. */
	SHORTEST_LISTED_NS = 100000,
	/* One this long is listed however many the thread has. */
	ALWAYS_LISTED_NS = 5000000,
};

enum host_hook { HOOK_OF_SWITCHES, HOOK_OF_SAMPLES, HOST_HOOKS };

/* These two are the event model's off_cpu_reason and cpu_taker. */
enum away_reason {
	AWAY_PREEMPTED,
	AWAY_QUOTA,
	AWAY_DISK,
	AWAY_LOCK,
	AWAY_GIL,
	AWAY_SLEEP,
	AWAY_OTHER,
	AWAY_REASONS,
};
enum away_taker { TAKEN_BY_UNKNOWN, TAKEN_BY_OWN_PROCESS, TAKEN_BY_OTHER_PROCESS, TAKEN_BY_GPUOBS };

/* What it means if a thread blocks in a system call. */
enum system_call_kind {
	SYSTEM_CALL_OTHER,
	SYSTEM_CALL_FUTEX,
	SYSTEM_CALL_LOCK,
	SYSTEM_CALL_SLEEP,
	/* A sleep if they wait for no descriptor. They differ in where that count is. */
	SYSTEM_CALL_SELECT,
	SYSTEM_CALL_POLL,
	SYSTEM_CALL_FILE, /* The disk, unless a signal could end the wait, as on a pipe. */
	SYSTEM_CALL_DISK,
	SYSTEM_CALL_EXEC, /* The registers may be those of the program that has gone. */
};

/* One time off the CPU: blocked, and then waiting for a CPU. Either part may be empty. */
struct absence {
	__u64 arrived_ns;  /* When it had come to that CPU; or 0. */
	__u64 left_ns;	   /* 0 while the thread runs. */
	__u64 runnable_ns; /* 0 while it is blocked. */
	__u16 cpu;
	__u8 blocked_reason, runnable_reason, taker;
	__u8 is_chosen; /* To be listed even if it turns out short. */
	__u8 place;
	__u8 padding;
};

/* Totals, of which user space reports the growth. */
struct host_totals {
	__u64 unlisted_ns[AWAY_REASONS];
	__u64 switches, samples;
	__u64 stacks_ns;
};

/* By tid. User space reads them now and then, and deletes them. */
struct host_thread {
	__u64 task, introduced_ns; /* These tell it from an earlier thread with that tid. */
	__u32 pid, tid;
	struct absence absence;
	struct host_totals totals;
	/* When its stacks so far will be within its budgets: at switches, and in samples. */
	__u64 paid_until_ns[HOST_HOOKS];
	__u64 brief_places; /* A bit for each place in its code that it soon came back to. */
	__u64 python_state;
	/* Its cgroup's run queue, and how long that had been throttled when it began to wait. */
	__u64 queue, queue_throttled_ns;
};

struct absence_record {
	struct record_header header; /* Its time is that of the end. */
	char name[THREAD_NAME_BYTES];
	struct absence absence;
	__u64 next_cpu;
};

/*
 * The stack of a sample, or of an absence that has just begun. In this record, and in the blocks
 * and chunks ahead of it, `probe` is the number of a CPU's scratch memory, from 1.
 */
struct host_stack_record {
	struct record_header header;
	char name[THREAD_NAME_BYTES];
	__u64 left_ns;
	__u16 cpu, branch_count, stack_words;
	__u8 is_in_kernel, padding;
	__u64 words[MAX_BRANCHES * BRANCH_WORDS + MAX_STACK_WORDS]; /* The branches come first. */
};
