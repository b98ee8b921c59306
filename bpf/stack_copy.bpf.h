/*
 * Sends a stack to user space, for a walk that has met a return address without a rule.
 *
 * Until user space has answered, a busy thread needs a copy for every call. So only the blocks
 * whose pointers have changed are sent.
 */
#pragma once

#include "unwind.bpf.h"

enum {
	MAX_COPY_BYTES = 8 << 20,
	/* Of a stack whose extent is unknown: a coroutine's, or the one under a signal handler's. */
	MAX_BLIND_COPY_BYTES = 256 << 10,
	/* Every block is sent again after this long, in case user space has dropped it. */
	BLOCK_LIFETIME_SHIFT = 28,
	LOWEST_POINTER = 1 << 16,
	/* The low bits of a block's mark say which block has the slot, and the rest what it held. */
	MARK_OWNER_MASK = 0xff,
};
#define POINTER_LIMIT (1ULL << 47)

enum copy_result { COPY_DONE, COPY_UNREADABLE, COPY_NO_ROOM };

/* Returns its share of the block's hash, which is 0 for what cannot be a pointer. */
__noinline int take_block_word(struct stack_scratch *scratch, __u32 index)
{
	if (!scratch)
		return 0;
	__u64 slot = scratch->block.address + index * 8UL;
	__u64 word = window_has(scratch, slot) ? window_word(scratch, slot) : 0;
	word = true_word(scratch, slot, word);
	scratch->block.words[AT_MOST(index, STACK_BLOCK_WORDS - 1)] = word;
	return word - LOWEST_POINTER < POINTER_LIMIT ? hash_mix(slot << 17, word) | 1 : 0;
}

__noinline int copy_block(struct stack_scratch *scratch, __u64 address)
{
	if (!scratch)
		return COPY_NO_ROOM;
	scratch->block.address = address;
	__u64 sum = 0;
	for (__u32 i = 0; i < STACK_BLOCK_WORDS; i++)
		sum += (__u32)take_block_word(scratch, i);

	__u32 *known = &scratch->block_marks[AT_MOST(BLOCK_SLOT(address), STACK_BLOCK_SLOTS - 1)];
	__u32 owner = address / STACK_BLOCK_BYTES / STACK_BLOCK_SLOTS & MARK_OWNER_MASK;
	__u64 age = scratch->salt + (scratch->now_ns >> BLOCK_LIFETIME_SHIFT);
	__u32 mark = (hash_mix(hash_mix(age, address), sum) & ~MARK_OWNER_MASK) | owner;
	if (*known == mark || (!sum && (*known & MARK_OWNER_MASK) != owner))
		return COPY_DONE;
	if (++scratch->blocks_sent > MAX_BLOCKS_PER_COPY ||
	    !ring_send_extra(&scratch->block, sizeof(scratch->block)))
		return COPY_NO_ROOM;
	*known = mark;
	return COPY_DONE;
}

/* From `start` to the end of its page, or to `end` if that comes first. */
__noinline int copy_page(struct stack_scratch *scratch, __u64 start, __u64 end)
{
	if (!scratch)
		return COPY_NO_ROOM;
	if (end > page_end(start))
		end = page_end(start);
	bool loaded = window_load(scratch, start, end);
	__u64 block = start & ~(STACK_BLOCK_BYTES - 1);
	for (int i = 0; i < PAGE_BYTES / STACK_BLOCK_BYTES && block < end; i++) {
		if (copy_block(scratch, block) == COPY_NO_ROOM)
			return COPY_NO_ROOM;
		block += STACK_BLOCK_BYTES;
	}
	return loaded ? COPY_DONE : COPY_UNREADABLE;
}

/* A large frame may have pages that were never touched, so those that cannot be read are passed. */
__noinline int copy_range(struct stack_scratch *scratch, __u64 start, __u64 end)
{
	for (int i = 0; i <= MAX_COPY_BYTES / PAGE_BYTES && start < end; i++) {
		if (copy_page(scratch, start, end) == COPY_NO_ROOM)
			return COPY_NO_ROOM;
		start = page_end(start);
	}
	return COPY_DONE;
}

/* The C libraries put a thread's control block just above its stack. */
static __always_inline __u64 own_stack_top(const struct task_struct *task)
{
	return task == task->group_leader ? task->mm->start_stack : thread_pointer(task);
}

/* The top of the stack that `sp` is in, or 0. After a fork, any thread's may be the main one. */
static __always_inline __u64 stack_top_above(const struct task_struct *task, __u64 sp)
{
	__u64 first = task->mm->start_stack, other = thread_pointer(task);
	return first - sp <= MAX_COPY_BYTES ? first : other - sp <= MAX_COPY_BYTES ? other : 0;
}

/* Fills `copy`. Returns false if the ring has no room. */
static __always_inline bool send_stack_copy(struct stack_scratch *scratch,
					    const struct task_struct *task,
					    const struct pt_regs *regs, struct stack_copy *copy)
{
	__u64 sp = regs->sp & ~7UL, end = scratch->stack_top, own_start = 0, own_end = 0;
	if (sp - task->sas_ss_sp < task->sas_ss_size) {
		end = task->sas_ss_sp + task->sas_ss_size;
		own_end = own_stack_top(task) & ~7UL;
		own_start = own_end - MAX_BLIND_COPY_BYTES;
	} else if (!end) {
		end = sp + MAX_BLIND_COPY_BYTES;
	}
	save_registers(regs, copy);
	copy->salt = scratch->salt;
	copy->ranges[0].start = sp;
	copy->ranges[0].end = end & ~7UL;
	copy->ranges[1].start = own_start;
	copy->ranges[1].end = own_end;

	scratch->blocks_sent = 0;
	return copy_range(scratch, own_start, own_end) == COPY_DONE &&
	       copy_range(scratch, sp, end & ~7UL) == COPY_DONE;
}
