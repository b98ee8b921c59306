/* A copy of a handle and of the memory that it led to, and the texts in it that may be names. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"
#include "bpf/handles.h"

struct snapshot_object {
	uint64_t address;
	uint32_t start, size; /* In the snapshot's bytes. */
	uint8_t flags;	      /* enum piece_flag */
};

/* Shared by counting references, within one thread. */
struct snapshot {
	unsigned int references;
	unsigned int piece_count;
	unsigned int whole_hops;
	bool was_filled; /* A late read has done what it could for its holes. */
	VECTOR(struct snapshot_object) objects; /* The handle comes first. */
	byte_vector bytes;
	size_t *total_bytes;
};

/* It counts its memory in `*total_bytes`, which must outlive it. */
struct snapshot *snapshot_create(size_t *total_bytes);
/* Both accept NULL. */
struct snapshot *snapshot_retain(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot);
void snapshot_add(struct snapshot *snapshot, uint64_t address, uint8_t flags, const void *bytes,
		  size_t size);
/* A whole object, in place of what it has at that address. */
void snapshot_put(struct snapshot *snapshot, uint64_t address, uint8_t flags, const void *bytes,
		  size_t size);

/* Makes the text that an object starts with look like no name. */
void snapshot_spoil_text(struct snapshot *snapshot, const struct snapshot_object *object);

/* From worst to best. */
enum text_grade {
	TEXT_ABSENT,  /* The path meets a null pointer, a number or an object's end. */
	TEXT_DAMAGED, /* It leads to something that is no name. */
	TEXT_UNSEEN,  /* It leaves the snapshot. */
	TEXT_ODD,     /* A rare name, and a usual one for a file. */
	TEXT_SLIGHT,  /* So short that a number may look like it. */
	TEXT_PLAIN,
	TEXT_MANGLED,
};

struct found_text {
	enum text_grade grade;
	const char *text; /* Lent by the snapshot. NULL below TEXT_ODD. */
	uint64_t address; /* With TEXT_UNSEEN, that of the hole that it ends in; or 0. */
	uint64_t objects[MAX_PATH_HOPS + 1]; /* Those on the way, from the handle on. */
	bool is_far; /* Its way leads far into an object whose end is unknown. */
};

struct found_text snapshot_follow(const struct snapshot *snapshot, const struct name_path *path);
/* The text that the first object starts with. */
struct found_text snapshot_first_text(const struct snapshot *snapshot);
/* Whether the object at that address has the handle's size, as far as that is known. */
bool snapshot_may_be_handle(const struct snapshot *snapshot, uint64_t address);
/* Whether it has another handle with the very same pointer at that offset. */
bool snapshot_has_sharer(const struct snapshot *snapshot, size_t offset);
/* Whether the object at that address holds a pointer to the handle. */
bool snapshot_leads_back(const struct snapshot *snapshot, uint64_t address);

/* An object that lay in an absent page, or reached into one. */
struct hole {
	uint64_t address;
	uint64_t referrer;     /* Where the pointer to it is. 0 for the handle. */
	struct name_path path; /* To the first byte that is missing. */
};

typedef VECTOR(struct hole) hole_vector;

size_t snapshot_count_holes(const struct snapshot *snapshot);
/* Nearest first, and once for each pointer to it. */
void snapshot_list_holes(const struct snapshot *snapshot, hole_vector *holes);

typedef VECTOR(struct name_path) path_vector;

/* Adds the paths to texts and holes that `paths` lacks, nearest first. */
void snapshot_list_paths(const struct snapshot *snapshot, path_vector *paths);
bool snapshot_has_text(const struct snapshot *snapshot);

/* How many objects it looks into. A pointer to a text is a part of the object that holds it. */
static inline unsigned int path_length(const struct name_path *path)
{
	return path->hop_count + (path->offset || !path->hop_count);
}

static inline bool paths_are_equal(const struct name_path *one, const struct name_path *other)
{
	return !memcmp(one, other, sizeof(*one));
}

bool paths_have(const path_vector *paths, const struct name_path *wanted);
