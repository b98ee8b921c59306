/*
 * Reads memory that a kernel's handle leads to, and sends it in pieces.
 *
 * These addresses come from a driver's private structures, and may be a device's registers, where a
 * read has effects. So each is first looked up in the process's mappings.
 */
#pragma once

#include "handles.h"
#include "ring.bpf.h"

#include <bpf/bpf_core_read.h>

/* CO-RE ignores what follows three underscores. */
struct vm_area_struct___flags {
	unsigned long vm_start, vm_end, vm_flags;
} __attribute__((preserve_access_index));

struct mm_struct___heap {
	unsigned long start_brk, brk;
} __attribute__((preserve_access_index));

enum bpf_func_id___vma { BPF_FUNC_find_vma___vma = 180 };

enum {
	VM_READ = 0x1,
	VM_WRITE = 0x2,
	VM_PFNMAP = 0x400,
	VM_IO = 0x4000,
	VM_MIXEDMAP = 0x10000000, /* As in managed memory. */
	NO_SUCH_MAPPING = -2,
};

enum {
	KNOWN_REGIONS = 4,
	OBJECT_MARK_BITS = 8,
	FIRST_TEXT_BYTES = 256,
	SMALLEST_PAGE_BYTES = 4096,
};

struct region {
	__u64 start, end, flags;
};

/* A thread gets one at its first look at a handle. */
struct handle_walk {
	struct region regions[KNOWN_REGIONS];
	__u64 region_count;
	/* Of the latest address that was found safe. */
	__u64 safe_before, safe_after, is_writable;
	__u64 allocation_bytes; /* Of the latest object; 0 if unknown. */
	__u64 bytes_sent;
	__u64 has_failed; /* The ring was full. */
	/* The mappings were being changed: at the latest address, and at any. */
	__u64 is_busy, was_busy;
	__u64 object_count;
	__u64 objects[MAX_SNAPSHOT_OBJECTS];
	__u8 object_hops[MAX_SNAPSHOT_OBJECTS];
	__u64 dropped_hops; /* Of the first object that the list had no room for; or 0. */
	__u32 object_marks[1 << OBJECT_MARK_BITS];
	struct piece_record piece;
};

static long copy_region(struct task_struct *task, struct vm_area_struct___flags *mapping,
			struct region *region)
{
	*region = (struct region){ mapping->vm_start, mapping->vm_end, mapping->vm_flags };
	return 0;
}

/* It only tries the memory lock. Before Linux 5.17, nothing but the heap is known to be safe. */
static __always_inline bool look_up_region(struct handle_walk *walk, __u64 address,
					   struct region *region)
{
	struct task_struct *task = bpf_get_current_task_btf();
	const struct mm_struct___heap *mm = (void *)task->mm;
	*region = (struct region){ mm->start_brk, mm->brk, VM_READ | VM_WRITE };
	if (region->start <= address && address < region->end)
		return true;
	if (!bpf_core_enum_value_exists(enum bpf_func_id___vma, BPF_FUNC_find_vma___vma))
		return false;
	long result = bpf_find_vma(task, address, copy_region, region, 0);
	if (result && result != NO_SUCH_MAPPING)
		walk->is_busy = walk->was_busy = true;
	return !result;
}

/* Sets safe_before, safe_after, is_writable and is_busy. */
__noinline int is_safe_to_read(struct handle_walk *walk, __u64 address)
{
	if (!walk)
		return false;
	walk->is_busy = false;
	if (!may_be_pointer(address))
		return false;
	struct region region = { 0 };
	for (int i = 0; i < KNOWN_REGIONS && !region.end; i++) {
		if (walk->regions[i].start <= address && address < walk->regions[i].end)
			region = walk->regions[i];
	}
	if (!region.end) {
		if (!look_up_region(walk, address, &region))
			return false;
		walk->regions[walk->region_count++ % KNOWN_REGIONS] = region;
	}
	walk->safe_before = address - region.start;
	walk->safe_after = region.end - address;
	walk->is_writable = region.flags & VM_WRITE;
	return (region.flags & (VM_READ | VM_IO | VM_PFNMAP | VM_MIXEDMAP)) == VM_READ;
}

/* 0 if unknown. */
static __always_inline __u64 allocation_bytes(const struct handle_walk *walk, __u64 address)
{
	if (address % 16 || walk->safe_before < 8)
		return 0;
	__u64 size = chunk_bytes(read_user_word(address - 8));
	if (!size || size > walk->safe_after)
		return 0;
	return follows_used_chunk(read_user_word(address + size - 8)) ? size - 8 : 0;
}

/* Fills the piece from an address that was just found safe. */
__noinline int load_object(struct handle_walk *walk, __u64 address, __u64 size)
{
	if (!walk)
		return false;
	struct piece_record *piece = &walk->piece;
	walk->allocation_bytes = allocation_bytes(walk, address);
	__u64 limit = walk->allocation_bytes ? walk->allocation_bytes : walk->safe_after;
	size = size < limit ? size : limit;
	piece->address = address;
	piece->flags = walk->allocation_bytes ? PIECE_SIZED : 0;
	piece->size = size;
	if (!bpf_probe_read_user(piece->bytes, AT_MOST(size, MAX_HANDLE_BYTES), (void *)address))
		return true;
	limit = SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES;
	piece->size = limit;
	piece->flags |= PIECE_PAGED_OUT;
	return limit < size && !bpf_probe_read_user(piece->bytes, AT_MOST(limit, MAX_HANDLE_BYTES),
						    (void *)address);
}

static __always_inline __u64 piece_word(const struct handle_walk *walk, __u64 index)
{
	return ((const __u64 *)walk->piece.bytes)[AT_MOST(index, MAX_PIECE_BYTES / 8 - 1)];
}

static __always_inline void send_piece(struct handle_walk *walk)
{
	struct piece_record *piece = &walk->piece;
	__u64 size = __builtin_offsetof(struct piece_record, bytes) +
		     AT_MOST(piece->size, MAX_PIECE_BYTES);
	if (!ring_send_extra(piece, size))
		walk->has_failed = true;
	piece->index++;
	walk->bytes_sent += size;
}

static __always_inline void send_paged_out(struct handle_walk *walk, __u64 address, __u8 flags)
{
	walk->piece.address = address;
	walk->piece.flags = PIECE_PAGED_OUT | flags;
	walk->piece.size = 0;
	send_piece(walk);
}

/* What cannot be looked up just now is left to user space, as an absent page is. */
__noinline int may_read_on(struct handle_walk *walk, __u64 address)
{
	if (!walk)
		return false;
	if (is_safe_to_read(walk, address))
		return true;
	if (walk->is_busy)
		send_paged_out(walk, address, PIECE_UNMAPPED);
	return false;
}

/* Returns how many bytes it has sent if the text goes on, and otherwise 0. */
__noinline int send_text_piece(struct handle_walk *walk, __u64 address, __u64 done)
{
	if (!walk)
		return 0;
	struct piece_record *piece = &walk->piece;
	__u64 size = done ? MAX_PIECE_BYTES : FIRST_TEXT_BYTES, left = walk->safe_after - done;
	size = size < left ? size : left;
	long got = bpf_probe_read_user_str(piece->bytes, AT_MOST(size, MAX_PIECE_BYTES),
					   (void *)(address + done));
	if (got < 0)
		send_paged_out(walk, address + done, done ? PIECE_CONTINUES : 0);
	if (got <= 0 || (!done && (__u8)piece->bytes[0] <= ' '))
		return 0;

	/* The helper ends a text that it cuts with a NUL of its own. */
	char *last = &piece->bytes[AT_MOST(got - 1, MAX_PIECE_BYTES - 1)];
	if (got == size && bpf_probe_read_user(last, 1, (void *)(address + done + got - 1))) {
		send_paged_out(walk, address + done, done ? PIECE_CONTINUES : 0);
		return 0;
	}
	piece->address = address + done;
	piece->flags = PIECE_TEXT | (done ? PIECE_CONTINUES : 0);
	piece->size = got;
	send_piece(walk);
	/* Drivers also keep source code and build logs. */
	__u64 ending = got / 8;
	bool may_be_name = ending >= 2 && !(unprintable_bytes(piece_word(walk, ending - 1)) |
					    unprintable_bytes(piece_word(walk, ending - 2)));
	return *last && may_be_name && !walk->has_failed ? got : 0;
}

/* From an address that was just found safe. */
static __always_inline void send_text(struct handle_walk *walk, __u64 address)
{
	__u64 done = 0;
	for (int i = 0; i <= MAX_HANDLE_NAME_BYTES / MAX_PIECE_BYTES; i++) {
		int sent = send_text_piece(walk, address, done);
		if (!sent)
			break;
		done += sent;
	}
}
