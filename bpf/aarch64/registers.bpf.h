/*
 * Where arm64 keeps arguments and return addresses at the start of a function.
 * bpf/x86_64/registers.bpf.h says what each function is for.
 */
#pragma once

#include "return_search.bpf.h"

enum {
	FRAME_POINTER = 29,
	LINK_REGISTER = 30,
	FIRST_PRESERVED_REGISTER = 19,
	/* More than glibc's struct pthread, and less than the distance between two of them. */
	MAX_PTHREAD_BYTES = 3072,
};

static __always_inline void read_registers(const struct pt_regs *regs, __u64 *words)
{
#pragma unroll
	for (int i = 0; i < REGISTER_WORDS; i++)
		words[i] = regs->regs[i];
}

static __always_inline __u64 link_register(const struct pt_regs *regs)
{
	return regs->regs[LINK_REGISTER];
}

/* The words are laid out as if the return address had been pushed. */
static __always_inline __u64 read_stack(const struct pt_regs *regs, __u64 count, __u64 *words)
{
	words[RETURN_ADDRESS_WORD] = link_register(regs);
	return count > 1 && read_user_words(regs->sp, count - 1, &words[RETURN_ADDRESS_WORD + 1])
		       ? count
		       : 1;
}

static __always_inline __u64 program_counter(const struct pt_regs *regs)
{
	return regs->pc;
}

static __always_inline __u64 frame_pointer(const struct pt_regs *regs)
{
	return regs->regs[FRAME_POINTER];
}

static __always_inline __u64 first_argument(const struct pt_regs *regs)
{
	return regs->regs[0];
}

static __always_inline __u64 second_argument(const struct pt_regs *regs)
{
	return regs->regs[1];
}

static __always_inline __u64 call_result(const struct pt_regs *regs)
{
	return regs->regs[0];
}

static __always_inline __u64 entry_stack_pointer(const struct pt_regs *regs)
{
	return regs->sp;
}

static __always_inline long system_call_number(const struct pt_regs *regs)
{
	return ((const struct pt_regs___private *)regs)->syscallno;
}

static __always_inline bool is_in_system_call(const struct pt_regs *regs)
{
	return system_call_number(regs) >= 0;
}

static __always_inline void save_registers(const struct pt_regs *regs, __u64 link, __u64 *words)
{
#pragma unroll
	for (int i = FIRST_PRESERVED_REGISTER; i < LINK_REGISTER; i++)
		words[i - FIRST_PRESERVED_REGISTER] = regs->regs[i];
	words[LINK_REGISTER - FIRST_PRESERVED_REGISTER] = link;
}

/*
 * A program's first thread sets its own without telling the kernel, which learns of it when the
 * thread next leaves the CPU.
 */
static __always_inline __u64 thread_pointer(const struct task_struct *task)
{
	return task->thread.uw.tp_value;
}

/* It ends at the thread pointer, and its size depends on the C library's version. */
static __always_inline bool is_own_pthread(__u64 pthread, __u64 own_thread_pointer)
{
	return pthread && own_thread_pointer - pthread <= MAX_PTHREAD_BYTES;
}

/* It is somewhere in the call's frame, so the first call above the slot is the one. */
static __always_inline bool is_return_slot(__u64 slot, __u64 entry_sp)
{
	return slot < entry_sp;
}

static __always_inline bool keeps_return_address(const struct pt_regs *regs, __u64 function,
						 __u64 entry_sp, __u64 entry_bp, __u64 address)
{
	/* Only a tail call leaves the stack pointer as it was. */
	if (regs->sp == entry_sp)
		return link_register(regs) == address;
	__u64 lowest = search_records(regs->sp, frame_pointer(regs), entry_sp, entry_bp, address);
	if (lowest <= ON_THE_CHAIN)
		return lowest;
	bool has_chain = lowest != regs->sp;
	return !(has_chain && makes_record(function)) && search_frame(lowest, entry_sp, address);
}
