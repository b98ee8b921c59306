/* What processes.bpf.c and user space agree on. */
#pragma once

#ifdef __bpf__
#include <vmlinux.h>
#else
#include <linux/types.h>
#endif

enum { MAX_LOCK_HOLDERS = 256 };

struct lock_holder {
	__u32 host_pid;
	__u32 pid; /* In gpuobs's PID namespace; 0 if it is not visible there. */
	char name[16];
};

enum walk_status {
	WALK_MORE,
	WALK_DONE,
	WALK_DERAILED, /* The process under the cursor went away: start again. */
	WALK_UNSUPPORTED,
};

/* User space zeroes this, then runs find_lock_holders until the status is not WALK_MORE. */
struct lock_walk {
	__u64 cursor;
	__u32 status;
	__u32 holder_count;
	struct lock_holder holders[MAX_LOCK_HOLDERS];
};
