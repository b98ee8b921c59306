/* What deaths.bpf.c and user space agree on. */
#pragma once

#ifdef __bpf__
#include <vmlinux.h>
#else
#include <linux/types.h>
#endif

/* A process that a signal ends. It may be reported more than once. */
struct death {
	__u64 time_ns;
	__u32 pid; /* In gpuobs's PID namespace. */
	__u32 signal;
	char name[16];
	__u32 copy_of; /* Its parent, if it has not called exec since the fork; or 0. */
	__u32 unused;
};
