/* Turns the records of tracepoints into events. */
#pragma once

#include "bpf/tracepoints.h"
#include "devices/registry.h"
#include "tracepoints/jobs.h"
#include "tracepoints/tracepoints.h"

/* What belongs on the track of the thread that it fired in. */
struct kernel_call {
	enum tracepoint_role role;
	const char *function;
	const struct timeline *timeline; /* It lasts as long as the decoder. */
	struct call_args args;
};

/* The maps start zeroed. */
struct decoder {
	const struct tracepoints *tracepoints;
	struct registry *registry;
	struct sink sink;
	const char *sysfs;
	struct jobs jobs;
	bool has_one_gpu;

	struct hashmap timelines, devfreq_verdicts;
};

void decoder_deinit(struct decoder *decoder);
/* Returns true if there is also something for the thread's track. */
bool decoder_add(struct decoder *decoder, const struct tracepoint_record *record,
		 struct kernel_call *call_out);
