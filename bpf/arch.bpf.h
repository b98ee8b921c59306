/* Where x86-64 keeps arguments and return addresses at the start of a function. */
#pragma once

#include <vmlinux.h>

#include <bpf/bpf_helpers.h>

#include "calls.h"

struct arguments {
	__u64 slots[ARGUMENT_SLOTS];
	__u64 readable_slots;
};

static __always_inline __u64 read_user_word(__u64 address)
{
	__u64 word;
	/* A failed read gives 0, which is no return address. */
	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

static __always_inline void read_arguments(const struct pt_regs *regs, __u64 stack_slots,
					   struct arguments *args)
{
	args->slots[0] = regs->di;
	args->slots[1] = regs->si;
	args->slots[2] = regs->dx;
	args->slots[3] = regs->cx;
	args->slots[4] = regs->r8;
	args->slots[5] = regs->r9;
	args->readable_slots = REGISTER_SLOTS;
	if (stack_slots && stack_slots <= STACK_SLOTS &&
	    !bpf_probe_read_user(&args->slots[REGISTER_SLOTS], stack_slots * 8,
				 (void *)regs->sp + 8))
		args->readable_slots = ARGUMENT_SLOTS;
}

/* The stack pointer that the call which is returning now had at its entry. */
static __always_inline __u64 entry_stack_pointer(const struct pt_regs *regs)
{
	return regs->sp - 8;
}

/* What a return probe puts in place of the return address. */
static __always_inline __u64 return_trampoline(void)
{
	return bpf_get_current_task_btf()->mm->uprobes_state.xol_area->vaddr;
}
