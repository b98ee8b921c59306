/* Takes every call of a process past the parts of this folder. */
#pragma once

#include "tracking/allocations.h"
#include "tracking/graphs.h"
#include "tracking/placement.h"
#include "tracking/process_ranges.h"
#include "tracking/thread_ranges.h"

/* A zeroed one knows nothing. */
struct process_state {
	struct process_placement placement;
	struct graphs graphs;
	struct allocations allocations;
	struct process_ranges ranges;
	struct hashmap communicators;
	struct hashmap block_sizes; /* By kernel. */
	uint64_t block_sizes_epoch;
	/* Groups of probes that the overhead budget has taken out, and those that it samples now.
	 */
	unsigned int paused_groups, sampled_groups;
	uint64_t pause_start_ns;
};

/* Both leave it ready for more. */
void process_state_deinit(struct process_state *state);
/* Forgets what a lost record may have changed. */
void process_state_distrust(struct process_state *state);
/* At the end of the recording, or with `is_gone` at that of the program. */
void process_state_finish(struct process_state *state, struct tracking *tracking, int pid,
			  uint64_t time_ns, bool is_gone);

/* One thread's. */
struct tracker {
	struct tracking *tracking;
	const struct address_space *space;
	struct process_state *process;
	struct thread_placement placement;
	struct thread_ranges ranges;
};

/* Every call that begins must end. `call_depth` counts the calls that are open around it. */
void tracker_begin(struct tracker *tracker, struct tracked_call *tracked);
void tracker_end(struct tracker *tracker, struct tracked_call *tracked, struct call_outcome outcome,
		 unsigned int call_depth);

struct range_call {
	enum effect effect;
	enum api api;
	uint64_t object; /* The id of a started range, or what it nests by. */
	bool nests;
};
/* `range` is the slice that it may begin. */
void tracker_add_range(struct tracker *tracker, const struct range_call *what, struct call *range,
		       unsigned int call_depth);

/* Adds the device to a call that is reported before its end. */
void tracker_place(struct tracker *tracker, struct tracked_call *tracked);
