/* Where x86-64 keeps arguments and return addresses at the start of a function. */
#pragma once

#include <vmlinux.h>

#include <bpf/bpf_helpers.h>

#include "calls.h"
#include "hints.bpf.h"

enum { SMALL_READ_WORDS = 6 };

/*
 * All reads of user memory on the usual path go to the BPF stack and are copied on from there: a
 * kernel with hardened user copies looks up any other destination, which costs more than the read.
 */

/* A failed read gives 0, which is no return address. */
static __always_inline __u64 read_user_word(__u64 address)
{
	__u64 word;
	bpf_probe_read_user(&word, sizeof(word), (void *)address);
	return word;
}

/* May fill up to SMALL_READ_WORDS, whatever the count. */
static __always_inline bool read_user_words(__u64 address, __u64 count, __u64 *words)
{
	__u64 small[SMALL_READ_WORDS];
	if (UNLIKELY(count > SMALL_READ_WORDS ||
		     bpf_probe_read_user(small, sizeof(small), (void *)address)))
		return !bpf_probe_read_user(words, AT_MOST(count, MAX_BLOCK_WORDS) * 8,
					    (void *)address);
	__builtin_memcpy(words, small, sizeof(small));
	return true;
}

static __always_inline void read_registers(const struct pt_regs *regs, __u64 *words)
{
	words[0] = regs->di;
	words[1] = regs->si;
	words[2] = regs->dx;
	words[3] = regs->cx;
	words[4] = regs->r8;
	words[5] = regs->r9;
}

/* The return address and the arguments after it. Returns how many words it has read. */
static __always_inline __u64 read_stack(const struct pt_regs *regs, __u64 count, __u64 *words)
{
	return count && read_user_words(regs->sp, count, &words[REGISTER_WORDS]) ? count : 0;
}

/* The stack pointer that the call which is returning now had at its entry. */
static __always_inline __u64 entry_stack_pointer(const struct pt_regs *regs)
{
	return regs->sp - 8;
}

/* Otherwise the kernel was entered by a fault or an interrupt, at any instruction. */
static __always_inline bool is_in_system_call(const struct pt_regs *regs)
{
	return (long)regs->orig_ax >= 0;
}

/* Those that a callee has to preserve, which are all that unwind rules can depend on. */
static __always_inline void save_registers(const struct pt_regs *regs, struct stack_copy *copy)
{
	copy->sp = regs->sp;
	copy->bp = regs->bp;
	copy->bx = regs->bx;
	copy->r12 = regs->r12;
	copy->r13 = regs->r13;
	copy->r14 = regs->r14;
	copy->r15 = regs->r15;
}

/* Also the thread's pthread_t. */
static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return task->thread.fsbase;
}

/* What a return probe puts in place of the return address. */
static __always_inline __u64 return_trampoline(const struct task_struct *task)
{
	return task->mm->uprobes_state.xol_area->vaddr;
}
