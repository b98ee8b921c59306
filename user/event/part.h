/*
 * A merged trace holds its inputs one after the other, each between EVENT_PART_BEGIN and
 * EVENT_PART_END, so time may go back from one to the next. The two have the times of the input's
 * start and end, and only the first points to anything. The rules of event.h hold for them too.
 */
#pragma once

#include "event/device.h"
#include "event/host.h"

/* The reason for `incomplete` of a slice that was still open when its part ended. */
#define OUTLASTS_PART "it was still running when its input ended"

/* How an input's numbers and names differ in the merged trace. */
struct part {
	const char *name; /* Of the input. */
	struct recording_start start;
	uint64_t own_start_ns;	 /* On the input's clock. */
	int id_shift, cpu_shift; /* The former is added to pids and tids. */
	const char *place;	 /* What the names of its processes and devices get; or "". */
	/* It is another profiler's view of a process in the last part that is not joined. */
	bool is_joined;
	/* By the input's number: one more than that in the merged trace, or 0. */
	uint16_t device_after[MAX_DEVICES];
};
