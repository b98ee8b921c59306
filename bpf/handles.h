/* What handles.bpf.h and user/names/ agree on. docs/names.md explains the scheme. */
#pragma once

#ifndef __bpf__
#include <stdbool.h>
#endif

#include "calls.h"

enum {
	HANDLE_PROCESS_SLOTS = 1024,
	MAX_HANDLE_KINDS = 16,
	MAX_PATH_HOPS = 3,
	SHAPE_WORDS = 8,
	/* How much of the handle, and of each object that it leads to, is searched. */
	MAX_HANDLE_BYTES = 1024,
	MAX_OBJECT_BYTES = 512,
	MAX_SNAPSHOT_OBJECTS = 128,
	MAX_PIECE_BYTES = 2048,
	MAX_HANDLE_NAME_BYTES = 16384,
};

static inline bool may_be_pointer(__u64 word)
{
	return word >= 1 << 16 && word < 1ULL << 48;
}

#define EACH_BYTE(value) (0x0101010101010101ULL * (value))

/* The top bit of each byte that is a space, a control character or not ASCII. */
static inline __u64 unprintable_bytes(__u64 word)
{
	return ~(((word & EACH_BYTE(0x7f)) + EACH_BYTE(0x5f)) & ~word) & EACH_BYTE(0x80);
}

/*
 * What follows an object is another's, and may hold another kernel's name. glibc's malloc puts a
 * chunk's size before it, and says in the next one's that it is in use.
 */
enum { CHUNK_PREVIOUS_IN_USE = 1, CHUNK_FLAGS = 5, MAX_CHUNK_BYTES = 32 << 10 };

/* From the word before an object. 0 if that is no such size. */
static inline __u64 chunk_bytes(__u64 header)
{
	__u64 size = header & ~(__u64)CHUNK_FLAGS;
	return size % 16 || size < 32 || size > MAX_CHUNK_BYTES ? 0 : size;
}

static inline bool follows_used_chunk(__u64 header)
{
	__u64 size = header & ~(__u64)CHUNK_FLAGS;
	return header & CHUNK_PREVIOUS_IN_USE && !(size % 16) && size && size < 1ULL << 40;
}

/* From a handle to its name: the pointers to follow, and where in the last object it starts. */
struct name_path {
	__u16 hops[MAX_PATH_HOPS]; /* 0 where not in use. */
	__u16 hop_count;
	__u16 offset;
};

/* Tells a library's kinds of handle apart by how their first words look. */
struct handle_shape {
	__u16 bytes;		/* Of its allocation; 0 if unknown. */
	__u8 pointers, numbers; /* A bit for each word. Null and text are neither. */
};

static inline bool handle_shapes_agree(struct handle_shape one, struct handle_shape other)
{
	if (one.bytes && other.bytes &&
	    (one.bytes > 2 * other.bytes || other.bytes > 2 * one.bytes))
		return false;
	if ((one.pointers & other.numbers) | (one.numbers & other.pointers))
		return false;
	return one.pointers == other.pointers || (one.pointers & other.pointers);
}

enum path_trust {
	PATH_NONE,
	PATH_TENTATIVE, /* More evidence may change it. */
	PATH_SETTLED,
};

struct planned_kind {
	__u64 site_start, site_end; /* The code that takes such handles. */
	__u64 first_word;	    /* Its table of functions; 0 if it has none. */
	struct handle_shape shape;
	struct name_path path;
	__u16 trust;
};
_Static_assert(sizeof(struct planned_kind) == 40, "planned_kind has no hidden padding");

/* Of one program, by its address_salt. The first kind that fits a handle counts. */
struct handle_plan {
	struct planned_kind kinds[MAX_HANDLE_KINDS];
};

/* Processes may share one, which only makes the probes look at handles more often. */
struct handle_process {
	__u32 epoch;	     /* Grows whenever a handle may be made or freed. */
	__u32 plan_version;  /* Written by user space. */
	__u64 paid_until_ns; /* When the snapshots so far will be within the budget. */
};

/* A look at a handle gives any number of pieces, and then a sighting_record. */
enum handle_part { HANDLE_PIECE, HANDLE_SIGHTING };

enum piece_flag {
	PIECE_SIZED = 1 << 0,	  /* It ends no later than its allocation. */
	PIECE_TEXT = 1 << 1,	  /* Read as a string, and not searched for pointers. */
	PIECE_CONTINUES = 1 << 2, /* The text of the piece before. */
	PIECE_PAGED_OUT = 1 << 3, /* After its bytes, if any, comes memory that was out of reach. */
	/* No mapping has its address. With PIECE_PAGED_OUT, none could be looked up. */
	PIECE_UNMAPPED = 1 << 4,
};

struct piece_record {
	struct record_header header;
	__u8 part;
	__u8 flags;
	__u16 index;
	__u32 size;
	__u64 address;
	char bytes[MAX_PIECE_BYTES]; /* Only `size` of them are sent. */
};

enum sighting_evidence {
	SIGHTING_MISSED,   /* It could not be looked at this time. */
	SIGHTING_WILD,	   /* The handle is not in ordinary memory. */
	SIGHTING_BARE,	   /* There was no time or room for more than its shape. */
	SIGHTING_NAME,	   /* The pieces are what `path` leads to. */
	SIGHTING_SNAPSHOT, /* The pieces are the handle, and what it leads to. */
};

struct sighting_record {
	struct record_header header;
	__u8 part;
	__u8 evidence;
	__u16 piece_count;
	__u32 epoch;
	__u64 handle, first_word;
	__u64 site, salt;
	struct handle_shape shape;
	struct name_path path;
	__u16 whole_hops; /* The snapshot has all that so many pointers lead to. */
};
_Static_assert(sizeof(struct sighting_record) == 80, "sighting_record has no hidden padding");
