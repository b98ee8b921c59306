/* Goes on from outside where a probe's look at a handle ended at absent pages. */
#pragma once

#include "base/hashmap.h"
#include "names/snapshot.h"
#include "process/remote_memory.h"

/* It shares nothing, so it can be passed to another thread. */
struct late_walk {
	struct sighting_record record;
	size_t reads;
	bool is_valid; /* The handle was still the one that had been launched. */

	/* The rest is for late_walk.c. */
	hole_vector holes;
	struct hashmap listed;
	unsigned int whole_hops;
	struct remote_memory *memory;
	size_t max_reads;
	VECTOR(struct snapshot_object) objects;
	byte_vector bytes;
};

/* `pieces` are the record's, and have holes. */
struct late_walk *late_walk_create(const struct sighting_record *record,
				   const struct snapshot *pieces);
void late_walk_destroy(struct late_walk *walk);

/* May block for good. Returns false if the handle no longer leads where it did. */
bool late_walk_run(struct late_walk *walk, struct remote_memory *memory, size_t max_reads);
/* Adds the objects that a snapshot lacked, or the text that a path leads to. */
void late_walk_fill(const struct late_walk *walk, struct snapshot *snapshot);
