/* The events about a target's threads on the CPU. The rules of event.h hold for them too. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct code_mapping;
struct frame;
struct stack;

enum off_cpu_reason {
	/* The thread could have run: it was preempted, or woken and not run yet. */
	OFF_CPU_PREEMPTED,
	OFF_CPU_QUOTA,
	/* It had nothing to run. */
	OFF_CPU_DISK,
	OFF_CPU_LOCK,
	OFF_CPU_GIL,
	OFF_CPU_SLEEP,
	OFF_CPU_OTHER, /* A pipe, a socket, a driver, a stop signal. */
	OFF_CPU_REASONS,
};

enum cpu_taker { TAKER_UNKNOWN, TAKER_OWN_PROCESS, TAKER_OTHER_PROCESS, TAKER_GPUOBS };

/* A thread's intervals come in order, and do not overlap. A long one may come in pieces. */
struct off_cpu {
	int pid, tid;
	int cpu; /* The one that it left. */
	uint64_t duration_ns;
	enum off_cpu_reason reason;
	enum cpu_taker taker;	   /* Of OFF_CPU_PREEMPTED: who ran in its place. */
	const struct stack *stack; /* NULL if unknown. */
	/* How long it had run on `cpu` without a break when this began; 0 if unknown, or not at
	 * all. */
	uint64_t ran_ns;
	int next_cpu; /* The one that it runs on next, if that is known by now; otherwise `cpu`. */
};

struct branch {
	uint64_t from, to; /* Addresses in the process; 0 if the source gave only symbols. */
	uint16_t cycles;   /* 0 if unknown. */
	bool is_mispredicted, is_predicted;
	bool is_in_transaction, is_abort, is_not_taken;
	/* What perf writes after the cycles, such as "/COND/-"; or NULL. */
	const char *more_fields;
	/* The real function at each end, with the innermost line. NULL if nothing is known. */
	const struct frame *from_frame, *to_frame;
};

enum {
	MAX_SAMPLE_BRANCHES = 1024,
	UNKNOWN_CPU = -1,
	/* Of samples whose source names no process. Linux gives none such a number. */
	UNKNOWN_PID = 1 << 22,
	/* The `end` of a code_mapping that names a file, but not where it was mapped. */
	UNPLACED_END = 1,
};

/* The path of the unplaced mapping for addresses of which nothing is known. */
#define UNKNOWN_MODULE "[unknown]"

/* It stands alone: its frames have the mappings of all its addresses. */
struct cpu_sample {
	int pid, tid, cpu;
	uint64_t period_ns; /* The CPU time that it stands for; 0 if unknown. */
	bool is_in_kernel;
	const struct stack *stack;     /* NULL if unknown. Only perf's has the kernel's frames. */
	const struct branch *branches; /* The latest first. */
	size_t branch_count;
	/*
	 * The stack as the processor had it: a frame for the leaf and for each return address, and
	 * none for inlined or Python functions. NULL if unknown.
	 */
	const struct stack *chain;

	/* The rest is only in samples from perf. */
	bool is_from_perf;
	bool lacks_time;	/* The event's time only keeps the order. */
	bool lacks_callers;	/* No stacks were taken, so it has at most the leaf. */
	bool is_repeat;		/* The file had the one before it once, with a count. */
	const char *event_name; /* Such as "cycles:u"; NULL if unknown. */
	uint64_t event_count;	/* How many of those it stands for; 0 if unknown. */
};

/* A mapping that perf has listed, whether or not a sample is in it. No other event needs it. */
struct process_mapping {
	int pid, tid; /* The kernel's have the pid -1. */
	const struct code_mapping *mapping;
	/* As perf writes them: "fe:00 6480725 0", "<BUILD ID>" or ""; and "r-xp" or "x". */
	const char *file_identity, *protection;
};

/* What a thread has added since its previous such event. */
struct thread_cost {
	int pid, tid;
	uint64_t overhead_ns;	   /* The estimated price of all that gpuobs did in it. */
	uint64_t call_overhead_ns; /* The part of that which probes of calls have cost. */
	uint64_t calls;		   /* Those that it was charged for. */
	/* Time off the CPU in intervals too short or too many to have events of their own. */
	uint64_t unlisted_off_cpu_ns[OFF_CPU_REASONS];
};

/* As uname gives them. Constant; all NULL if unknown. */
struct system_names {
	const char *name, *version, *release, *machine;
};

struct recording_start {
	const char *host;
	uint64_t epoch_ns; /* The event's time on CLOCK_REALTIME, or 0 if unknown. */
	bool follows_off_cpu, times_devices;
	unsigned int cpu_sample_hz; /* Or 0. */
	struct system_names system; /* Only files bring it. */
};

/* Where the process had it. If the mapping is unplaced, the address that the source gave. */
uint64_t frame_address(const struct frame *frame);
/* False for such as "[vdso]" and "//anon". */
bool mapping_is_of_file(const struct code_mapping *mapping);
const char *mapping_file_name(const struct code_mapping *mapping);

/* The spellings of the trace schema. That of TAKER_UNKNOWN is NULL. */
const char *off_cpu_reason_name(enum off_cpu_reason reason);
const char *cpu_taker_name(enum cpu_taker taker);
