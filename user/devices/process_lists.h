/*
 * The lists of processes that a back end gives in each round. They are kept outside its sampler, so
 * that a process which leaves during a restart still gets its last value of 0.
 */
#pragma once

#include "base/hashmap.h"
#include "devices/registry.h"
#include "devices/sampler_protocol.h"

/* `listed` starts zeroed. */
struct process_lists {
	struct registry *registry;
	int rank;
	struct hashmap listed;
};

void process_lists_deinit(struct process_lists *lists);
/* Takes a reading of a process's counter. One without a pid ends that counter's list. */
void process_lists_add(struct process_lists *lists, int device, const struct reading *reading);
