/*
 * Looks for a call's return address on the stack. On arm64 each function chooses where in its frame
 * to save it, and may sign it first.
 *
 * Nearly all code keeps the chain of frame records, which holds only addresses that are in use. For
 * the rest, the words of the call's frame are searched. A call that is over can have left its
 * address there, so the chain comes first and rules out what it can.
 */
#pragma once

#include "user_memory.bpf.h"

enum {
	SIGNATURE_END_BIT = 55,
	MAX_SEARCHED_RECORDS = 32,
	SEARCH_CHUNK_WORDS = 8,
	/* Of a function that is not on the chain of frame records. */
	MAX_SEARCHED_FRAME_BYTES = 16 << 10,
	PROLOGUE_INSTRUCTIONS = 16,
	LOWEST_CODE_ADDRESS = 1 << 16,
};

enum { NOT_IN_USE, ON_THE_CHAIN };

struct frame_record {
	__u64 caller, return_address;
};

/* Pointer authentication takes the bits that the kernel's size of an address space leaves over. */
static __always_inline __u64 signature_bits(const struct task_struct *task)
{
	return (1ULL << SIGNATURE_END_BIT) - task->mm->task_size;
}

static __always_inline bool is_record_above(__u64 bp, __u64 sp, __u64 mask)
{
	struct frame_record record;
	return bp - sp <= MAX_GUESSED_FRAME_BYTES &&
	       !bpf_probe_read_user(&record, sizeof(record), (void *)bp) &&
	       (!record.caller || record.caller - bp - sizeof(record) <= MAX_GUESSED_FRAME_BYTES) &&
	       (record.return_address & mask) >= LOWEST_CODE_ADDRESS &&
	       !(record.return_address & 3);
}

/*
 * Follows the chain from the present registers to those at the call's entry. If that does not
 * decide, it returns the lowest address where the call's frame can be.
 */
__noinline __u64 search_records(__u64 sp, __u64 bp, __u64 entry_sp, __u64 entry_bp, __u64 address)
{
	__u64 mask = ~signature_bits(bpf_get_current_task_btf()), lowest = sp;
	for (int i = 0; i < MAX_SEARCHED_RECORDS && lowest <= bp && bp < entry_sp; i++) {
		struct frame_record record;
		bpf_probe_read_user(&record, sizeof(record), (void *)bp);
		if ((record.return_address & mask) == address)
			return ON_THE_CHAIN;
		lowest = bp + sizeof(record);
		bp = record.caller;
	}
	if (bp == entry_bp)
		return lowest;
	/* Either it passes by the call's caller, or it is no chain. */
	return is_record_above(bp, entry_sp, mask) ? NOT_IN_USE : sp;
}

/* Whether `add x29, sp, #n` is among the function's first instructions. */
__noinline int makes_record(__u64 function)
{
	__u32 code[PROLOGUE_INSTRUCTIONS];
	bpf_probe_read_user(code, sizeof(code), (void *)function);
	for (int i = 0; i < PROLOGUE_INSTRUCTIONS; i++) {
		if ((code[i] & 0xffc003ff) == 0x910003fd)
			return true;
	}
	return false;
}

/* Among the words just below `end`, and not below `lowest`. */
__noinline int search_chunk(__u64 lowest, __u64 end, __u64 address, __u64 mask)
{
	__u64 words[SEARCH_CHUNK_WORDS], start = end - sizeof(words);
	bpf_probe_read_user(words, sizeof(words), (void *)start);
	for (__u64 i = 0; i < SEARCH_CHUNK_WORDS; i++) {
		if ((words[i] & mask) == address && start + i * 8 >= lowest)
			return true;
	}
	return false;
}

__noinline int search_frame(__u64 lowest, __u64 end, __u64 address)
{
	__u64 mask = ~signature_bits(bpf_get_current_task_btf());
	for (int i = 0; i < MAX_SEARCHED_FRAME_BYTES / 8 / SEARCH_CHUNK_WORDS && end > lowest;
	     i++) {
		if (search_chunk(lowest, end, address, mask))
			return true;
		end -= SEARCH_CHUNK_WORDS * 8UL;
	}
	return false;
}
