/* What looking at another thread from outside needs to know. Each CPU has a thread_state.c. */
#pragma once

#include "bpf/stuck/tasks.h"
#include "process/module.h"
#include "unwind/step.h"

/* The registers that a perf sample must have, and the same from its words. */
extern const uint64_t sampled_register_mask;
struct task_registers registers_from_sample(const uint64_t *words);

/* Whether that `pthread_t` is the one of the thread with that thread pointer. */
bool pthread_is_at(uint64_t pthread, uint64_t thread_pointer);

/* Where a call or a jump leads: to that address, or to the one that is stored there. */
struct branch_target {
	uint64_t address; /* In the process; 0 if it is unknown. */
	bool is_stored;
};

/* Of the call that returns to the state's PC. The state is the caller's. */
struct branch_target call_target_before(const struct module *module, uint64_t bias,
					const struct unwind_state *state);
/* Of the PLT entry or other bare jump at that address. */
struct branch_target stub_target_at(const struct module *module, uint64_t bias, uint64_t address);
