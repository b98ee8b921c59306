/*
 * A sink that adds samples up by function, and their branch records by source and target, in
 * bounded memory. One place in a file is one row, in whichever process and at whichever address.
 */
#pragma once

#include "base/hashmap.h"
#include "base/vector.h"
#include "event/event.h"

/* It owns its frame's texts and mapping. */
struct hot_place {
	struct frame frame;
	struct code_mapping mapping;
	uint64_t key;
	/* Of a function: the samples in it, and those with it anywhere on their stacks. */
	uint64_t own_samples, samples;
	uint64_t last_sample;
};

struct hot_branch {
	const struct hot_place *from, *to;
	bool is_not_taken;
	uint64_t count;
	uint64_t judged, mispredicted; /* Not every processor tells. */
	uint64_t timed, cycles;
};

/* A zeroed one is empty. */
struct hot_code {
	uint64_t samples, perf_samples, timeless_samples, samples_with_callers;
	uint64_t branch_records;
	bool has_other_events; /* Than perf's samples and what goes with them. */
	text_vector event_names;
	/* What had no room, or no address. */
	uint64_t unlisted_samples, unlisted_branches;

	/* After hot_code_finish, the hottest first. */
	VECTOR(const struct hot_place *) functions;
	VECTOR(struct hot_branch) branches;

	struct hashmap places, by_frame, branch_after;
	size_t bytes;
};

void hot_code_deinit(struct hot_code *hot);
/* Takes any event. */
void hot_code_add(struct hot_code *hot, const struct event *event);
void hot_code_finish(struct hot_code *hot);

/* Its source has not looked for anything else. */
static inline bool hot_code_is_all(const struct hot_code *hot)
{
	return hot->samples && hot->perf_samples == hot->samples && !hot->has_other_events;
}
