/* Where a launch's kernel handle is looked at. */
#pragma once

#include "ring.bpf.h"

/* Per thread. */
struct handle_scratch {
	__u64 last_handle;
};

struct handle_use {
	struct task_struct *task;
	const volatile struct probe_spec *spec;
	const __u64 *words; /* Of a lower layer, only its layer_word is sure to be there. */
	__u32 pid, tid;
	__u16 probe;
	__u64 salt, site, recent_ns;
};

/* Runs at every entry. The spec's SPEC_HAS_HANDLE and SPEC_NAMING say which ones matter. */
static __always_inline bool note_handle(struct handle_scratch *scratch,
					const struct handle_use *use)
{
	return true;
}
