/*
 * Holds a starting command each time that it maps code, until that code is probed.
 *
 * This follows its system calls with ptrace and writes nothing to it, so if gpuobs dies, the kernel
 * just lets it go on. The hold ends once a runtime is probed and the loader has finished; or before
 * the command makes a thread or a child, or does anything else that a tracer could disturb; or
 * after two seconds. It thus sees through wrappers that exec, such as env and numactl.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct startup_hold;

struct startup_hold_options {
	int pid;
	/*
	 * Waits until what the process has mapped is probed. Returns whether a runtime is among it.
	 */
	bool (*probe_mapped_code)(void *context);
	/* Called once, while the process is still stopped. */
	void (*on_release)(void *context);
	void *context;
};

/* For a process that has not called exec yet. The callbacks run on the hold's own thread. */
struct error *startup_hold_create(const struct startup_hold_options *options,
				  struct startup_hold **hold_out);
/* No callback runs after this. */
void startup_hold_destroy(struct startup_hold *hold);

/* The process stays at the end of its first exec until this is called. */
void startup_hold_proceed(struct startup_hold *hold);
