/* Runs one process's late walks on a thread, which is left behind if the process is wedged. */
#pragma once

#include "names/late_walk.h"

/* What listing the process's mappings counts as. */
enum { MAPPINGS_COST_IN_READS = 200 };

struct late_reader;

typedef VECTOR(struct late_walk *) late_walk_vector;

struct late_target {
	int pid, tid;
	size_t max_reads;
	/* The probes' own. The epoch only grows while they record. */
	const volatile uint32_t *epoch;
	const volatile uint32_t *is_recording;
};

/* NULL if no thread can be started. */
struct late_reader *late_reader_create(const struct late_target *target);
/* After this, the target's pointers are not used. */
void late_reader_destroy(struct late_reader *reader);

/* It takes the walk. */
void late_reader_ask(struct late_reader *reader, struct late_walk *walk);
/* Hands back those that are done, in order. */
void late_reader_collect(struct late_reader *reader, late_walk_vector *walks);
