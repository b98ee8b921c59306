/* The BPF programs and their maps, loaded for one way of attaching. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "bpf/handles.h"
#include "bpf/host.h"
#include "bpf/processes.h"
#include "bpf/tracepoints.h"

/* Best first. */
enum attach_method {
	ATTACH_SESSION, /* One link for a file. A lower layer can decline its return probe. */
	ATTACH_MULTI,	/* Two links for a file. */
	ATTACH_SINGLE,	/* Two links for every function, each slow to remove. */
	ATTACH_METHODS,
};

const char *attach_method_name(enum attach_method method);

/* Attach types that the headers of older distributions lack. */
enum { ATTACH_TYPE_UPROBE_MULTI = 48, ATTACH_TYPE_UPROBE_SESSION = 57 };

struct program_options {
	uint32_t stack_period; /* One call in this many gets a stack; 0 for none. */
	size_t ring_bytes;     /* A power of two. */
	bool has_tracepoints, has_tracepoint_stacks;
	bool follows_off_cpu, has_host_stacks, takes_branches;
	unsigned int sample_hz; /* Or 0. */
	double max_overhead;	/* Or 0. */
};

struct programs {
	enum attach_method method;
	int session_fd, entry_fd, return_fd, lock_walk_fd, ring_fd, python_fd;
	int tracepoint_fd, tracepoint_stack_fd, system_call_fd, handle_plans_fd;
	/* Each is negative if it is not loaded. */
	int switch_fd, wakeup_fd, blocked_walk_fd, sample_fd, host_threads_fd;
	unsigned int sample_hz;
	size_t ring_bytes;
	bool takes_stacks;
	uint32_t own_exec_id; /* The kernel's count of gpuobs's execs, which a child inherits. */
	/* These point into memory that is shared with the programs. */
	volatile __u32 *recording, *wake_sent, *is_reader_dozing;
	volatile __u64 *stack_share;
	volatile struct ring_losses *losses;
	volatile struct parking_place *parking;
	volatile struct rule_bucket *rules;
	volatile __u16 *target_slots;
	volatile __u8 *followed_pids;
	volatile __u8 (*stack_shifts)[PROBE_GROUPS];
	volatile struct handle_process *handle_processes;
	struct lock_walk *lock_walk;
	struct gpuobs_bpf *skeleton;
};

/* Says what is missing, and what to do about it, if no program could be loaded at all. */
struct error *programs_check_btf(void);

/* If the kernel refuses only what follows threads off the CPU, it warns and leaves that out. */
struct error *programs_create(enum attach_method method, const struct program_options *options,
			      struct programs **programs_out);
void programs_destroy(struct programs *programs);

/* Runs one of the programs of processes.bpf.c. Returns false with errno set. */
bool programs_run(int program_fd);
/* How often the kernel did not run a probe's program, because it was already running. */
__u64 programs_count_skipped_runs(const struct programs *programs);
/* The same for tracepoints, which any tool's program on that CPU keeps from running. */
__u64 programs_count_skipped_tracepoints(const struct programs *programs);
__u64 programs_count_skipped_switches(const struct programs *programs);
