/* Copies what a handle leads to, nearest first, so that user space can search it for a name. */
#pragma once

#include "handles_memory.bpf.h"

enum { MAX_SNAPSHOT_BYTES = 24 << 10, HURRIED_SNAPSHOT_BYTES = 4 << 10 };

/* Lists the object that a word of the piece points to, unless it is listed already. */
__noinline int list_object(struct handle_walk *walk, __u64 index, __u64 hops)
{
	if (!walk)
		return 0;
	__u64 address = piece_word(walk, index);
	if (!may_be_pointer(address))
		return 0;
	/* With the time in it, the marks of earlier snapshots need not be cleared. */
	__u64 hash = hash_mix(hash_mix(0, walk->piece.header.time_ns), address);
	__u32 *mark = &walk->object_marks[hash >> (64 - OBJECT_MARK_BITS)];
	if (*mark == (__u32)hash)
		return 0;
	*mark = hash;
	__u64 count = walk->object_count;
	if (count >= MAX_SNAPSHOT_OBJECTS) {
		walk->dropped_hops = walk->dropped_hops ? walk->dropped_hops : hops;
		return 0;
	}
	walk->object_count = count + 1;
	count = AT_MOST(count, MAX_SNAPSHOT_OBJECTS - 1);
	walk->objects[count] = address;
	walk->object_hops[count] = hops;
	return 0;
}

/* `hops` pointers lead to the piece that has been loaded. */
static __always_inline void send_object(struct handle_walk *walk, __u64 hops)
{
	send_piece(walk);
	for (__u64 i = 0; i < MAX_HANDLE_BYTES / 8 && i < walk->piece.size / 8; i++)
		list_object(walk, i, hops + 1);
}

__noinline int visit_object(struct handle_walk *walk, __u64 index)
{
	if (!walk)
		return 0;
	index = AT_MOST(index, MAX_SNAPSHOT_OBJECTS - 1);
	__u64 address = walk->objects[index], hops = walk->object_hops[index];
	if (!may_read_on(walk, address))
		return 0;
	/* Code and tables of functions lead to nothing that is one kernel's own. */
	bool is_object = hops < MAX_PATH_HOPS && walk->is_writable && !(address % 8);
	if (is_object && load_object(walk, address, MAX_OBJECT_BYTES) &&
	    (unprintable_bytes(piece_word(walk, 0)) | unprintable_bytes(piece_word(walk, 1))))
		send_object(walk, hops);
	else
		send_text(walk, address);
	return 0;
}

/* The handle is the piece that has been loaded. Returns the record's `whole_hops`. */
__noinline int send_snapshot(struct handle_walk *walk, __u64 max_bytes)
{
	if (!walk)
		return 0;
	walk->object_count = walk->dropped_hops = 0;
	send_object(walk, 0);

	__u64 index = 0;
	for (; index < MAX_SNAPSHOT_OBJECTS && index < walk->object_count; index++) {
		if (walk->has_failed || walk->bytes_sent > max_bytes)
			return walk->object_hops[AT_MOST(index, MAX_SNAPSHOT_OBJECTS - 1)] - 1;
		visit_object(walk, index);
	}
	return walk->dropped_hops ? walk->dropped_hops - 1 : MAX_PATH_HOPS;
}
