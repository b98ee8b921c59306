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
	/* Of a stack whose extent is unknown: a coroutine's, or the one under a signal handler's.
	 */
	MAX_BLIND_COPY_BYTES = 256 << 10,
	/* Every block is sent again after this long, in case user space has dropped it. */
	BLOCK_LIFETIME_SHIFT = 28,
	PAGES_PER_RUN = 32,
	/* Once it has used up its credit, a thread spends at most 1/50 of its time on copies. */
	COPY_TIME_DIVISOR = 50,
	LOWEST_POINTER = 1 << 16,
	/* The low bits of a block's mark say which block has the slot, and the rest what it held.
	 */
	MARK_OWNER_MASK = 0xff,
};
#define COPY_CREDIT_NS 200000000ULL
#define POINTER_LIMIT (1ULL << POINTER_BITS)

enum copy_result { COPY_DONE, COPY_UNREADABLE, COPY_NO_ROOM };

/* Fills the scratch block, and returns a hash of its pointers: 0 if it has none. */
static __always_inline __u64 take_block(struct stack_scratch *scratch, __u64 address)
{
	__u64 sum = 0;
	for (__u64 i = 0; i < STACK_BLOCK_WORDS; i++) {
		__u64 slot = address + i * 8;
		__u64 word = window_has(scratch, slot)
				     ? window_word(scratch, slot - scratch->window_start)
				     : 0;
		word = true_word(scratch, slot, word);
		scratch->block.words[i] = word;
		if (word - LOWEST_POINTER < POINTER_LIMIT)
			sum += hash_mix(i << POINTER_BITS, word) | 1;
	}
	return sum;
}

__noinline int copy_block(struct stack_scratch *scratch, __u64 address)
{
	if (!scratch)
		return COPY_NO_ROOM;
	scratch->block.address = address;
	__u64 sum = 0;
	if (scratch->window_bytes)
		sum = take_block(scratch, address);
	else
		__builtin_memset(scratch->block.words, 0, sizeof(scratch->block.words));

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

/*
 * A large frame may have pages that were never touched, so those that cannot be read are passed.
 * Without a known end, such a page is taken for the guard above the stack.
 */
__noinline int copy_pages(struct stack_scratch *scratch, __u64 start, __u64 end, bool is_blind)
{
	for (int i = 0; i < PAGES_PER_RUN && start < end; i++) {
		int result = copy_page(scratch, start, end);
		if (result == COPY_NO_ROOM || (is_blind && result == COPY_UNREADABLE))
			return result;
		start = page_end(start);
	}
	return COPY_DONE;
}

/* In runs, because the verifier goes through every turn of a loop. False if there is no room. */
__noinline int copy_range(struct stack_scratch *scratch, __u64 start, __u64 end, bool is_blind)
{
	int result = COPY_DONE;
	for (int i = 0; i <= MAX_COPY_BYTES / PAGE_BYTES / PAGES_PER_RUN; i++) {
		if (start >= end || result != COPY_DONE)
			break;
		result = copy_pages(scratch, start, end, is_blind);
		start = page_end(start) + (PAGES_PER_RUN - 1) * PAGE_BYTES;
	}
	return result != COPY_NO_ROOM;
}

/* The C libraries put a thread's control block just above its stack. */
static __always_inline __u64 own_stack_top(const struct task_struct *task)
{
	return task == task->group_leader ? task->mm->start_stack : thread_pointer(task);
}

/* Or 0 if `sp` is on another stack. */
static __always_inline __u64 stack_top_above(const struct task_struct *task, __u64 sp)
{
	__u64 top = own_stack_top(task);
	return top - sp <= MAX_COPY_BYTES ? top : 0;
}

static __always_inline bool is_within_budget(const struct stack_scratch *scratch)
{
	/* Copies that teach nothing must not use up what a new place needs. */
	bool teaches = scratch->native.lacks_rule && !scratch->native.has_guessed;
	__u64 credit_ns = (teaches ? COPY_CREDIT_NS : COPY_CREDIT_NS / 2) * COPY_TIME_DIVISOR;
	return scratch->paid_until_ns <= scratch->now_ns + credit_ns;
}

/* Fills scratch->copy and returns STACK_COPIED, or says why not. `max_bytes` may be 0. */
static __always_inline int send_stack_copy(struct stack_scratch *scratch,
					   const struct task_struct *task,
					   const struct pt_regs *regs, __u64 max_bytes)
{
	struct stack_copy *copy = &scratch->copy;
	__u64 sp = regs->sp & ~7UL, end = scratch->stack_top, own_start = 0, own_end = 0;
	bool is_blind = false;
	if (sp - task->sas_ss_sp < task->sas_ss_size) {
		end = task->sas_ss_sp + task->sas_ss_size;
		own_end = own_stack_top(task) & ~7UL;
		own_start = own_end - (max_bytes ?: MAX_BLIND_COPY_BYTES);
	} else if (!end) {
		end = sp + MAX_BLIND_COPY_BYTES;
		is_blind = true;
	}
	bool is_cut = max_bytes && end - sp > max_bytes;
	end = (is_cut ? sp + max_bytes : end) & ~7UL;
	if ((is_blind || is_cut) && scratch->native.sp > end && !scratch->native.has_guessed)
		return STACK_NOT_COPIED;
	if (!is_within_budget(scratch))
		return STACK_NO_TIME;

	copy->sp = regs->sp;
	save_registers(regs, scratch->link, copy->registers);
	copy->salt = scratch->salt;
	copy->ranges[0].start = sp;
	copy->ranges[0].end = end;
	copy->ranges[1].start = own_start;
	copy->ranges[1].end = own_end;
	scratch->blocks_sent = 0;
	bool is_sent = copy_range(scratch, own_start, own_end, false) &&
		       copy_range(scratch, sp, end, is_blind);

	copy->took_ns = bpf_ktime_get_boot_ns() - scratch->now_ns;
	if (scratch->paid_until_ns < scratch->now_ns)
		scratch->paid_until_ns = scratch->now_ns;
	scratch->paid_until_ns += copy->took_ns * COPY_TIME_DIVISOR;
	return is_sent ? STACK_COPIED : STACK_NO_ROOM;
}
