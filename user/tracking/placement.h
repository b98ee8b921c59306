/* Which device a call is on: that of its stream, or else the one that its thread has chosen. */
#pragma once

#include "devices/visible.h"
#include "tracking/tracked_call.h"

enum { MAX_PUSHED_CONTEXTS = 8 };

/* Ordinals are kept one higher, so that a zeroed one knows nothing. */
struct thread_placement {
	uint64_t loss_epoch;
	uint32_t ordinal_after[API_COUNT];
	uint64_t context, context_since_ns;
	uint32_t pushed[MAX_PUSHED_CONTEXTS];
	size_t push_depth;
};

struct process_placement {
	struct hashmap streams, contexts; /* To ordinals. */
	struct platform {
		unsigned int calls;
		bool has_worked;
		struct device_view *view; /* NULL until it was asked for. */
		uint64_t ask_again_ns;
	} platforms[API_COUNT];
	bool has_looked_for_hip, has_hip;
};

struct placement {
	struct tracking *tracking;
	const struct address_space *space;
	struct process_placement *process;
	struct thread_placement *thread;
};

/* It can be used further. */
void process_placement_deinit(struct process_placement *placement);

void placement_end(const struct placement *placement, const struct tracked_call *tracked,
		   struct call_outcome outcome);
/* Adds NUMBER_ORDINAL and NUMBER_DEVICE to the call, where they are known. */
void placement_annotate(const struct placement *placement, struct tracked_call *tracked);
