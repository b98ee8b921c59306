/*
 * The programs in the scheduler and on the CPUs' timers. Every process pays a little for them, so
 * they are attached only while there are threads to follow.
 */
#pragma once

#include "capture/host_support.h"
#include "capture/programs.h"

struct host_options {
	bool omits_off_cpu, takes_branches;
	unsigned int sample_hz; /* Or 0. */
};

/* A zeroed one attaches nothing. */
struct host_hooks {
	const struct programs *programs;
	struct perf_event_attr sampling, timer; /* The first may have branches. */
	int_vector fds;
};

/* Adds the programs that it needs to `options`, and warns of what this machine lacks. */
struct error *host_hooks_prepare(struct host_hooks *hooks, const struct host_options *host,
				 struct program_options *options);

/* After a failure, nothing is attached. */
struct error *host_hooks_attach(struct host_hooks *hooks);
void host_hooks_detach(struct host_hooks *hooks);
/* Begins an absence for each followed thread that is blocked and has none. */
void host_hooks_find_blocked(const struct host_hooks *hooks);
