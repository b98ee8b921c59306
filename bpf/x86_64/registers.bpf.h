/* Where x86-64 keeps arguments and return addresses at the start of a function. */
#pragma once

#include "user_memory.bpf.h"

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

static __always_inline __u64 program_counter(const struct pt_regs *regs)
{
	return regs->ip;
}

static __always_inline __u64 frame_pointer(const struct pt_regs *regs)
{
	return regs->bp;
}

static __always_inline __u64 link_register(const struct pt_regs *regs)
{
	return 0;
}

static __always_inline __u64 first_argument(const struct pt_regs *regs)
{
	return regs->di;
}

static __always_inline __u64 second_argument(const struct pt_regs *regs)
{
	return regs->si;
}

static __always_inline __u64 call_result(const struct pt_regs *regs)
{
	return regs->ax;
}

/* The stack pointer that the call which is returning now had at its entry. */
static __always_inline __u64 entry_stack_pointer(const struct pt_regs *regs)
{
	return regs->sp - 8;
}

/* Negative outside a system call. */
static __always_inline long system_call_number(const struct pt_regs *regs)
{
	return (long)regs->orig_ax;
}

/* Otherwise the kernel was entered by a fault or an interrupt, at any instruction. */
static __always_inline bool is_in_system_call(const struct pt_regs *regs)
{
	return system_call_number(regs) >= 0;
}

/* Those that a callee has to preserve, which are all that unwind rules can depend on. */
static __always_inline void save_registers(const struct pt_regs *regs, __u64 link, __u64 *words)
{
	words[0] = regs->bp;
	words[1] = regs->bx;
	words[2] = regs->r12;
	words[3] = regs->r13;
	words[4] = regs->r14;
	words[5] = regs->r15;
}

static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return task->thread.fsbase;
}

static __always_inline bool is_own_pthread(__u64 pthread, __u64 own_thread_pointer)
{
	return pthread == own_thread_pointer;
}

/* The bits of a saved return address that are no part of it. */
static __always_inline __u64 signature_bits(const struct task_struct *task)
{
	return 0;
}

/* Whether the innermost call that began with that stack pointer keeps its return address there. */
static __always_inline bool is_return_slot(__u64 slot, __u64 entry_sp)
{
	return slot == entry_sp;
}

/* Whether the call that began there, with those two registers, still has that return address. */
static __always_inline bool keeps_return_address(const struct pt_regs *regs, __u64 function,
						 __u64 entry_sp, __u64 entry_bp, __u64 address)
{
	return read_user_word(entry_sp) == address;
}
