/* Adds up device work, for the closing summary. */
#pragma once

#include "base/hashmap.h"
#include "event/event.h"

struct kernel_time {
	struct kernel *kernel;
	uint64_t runs, total_ns;
};

/* A zeroed one is empty. Work that overlaps counts in full. */
struct work_summary {
	uint64_t kernels, kernel_ns, transfers, transfer_ns;
	uint64_t gaps;
	struct hashmap by_kernel;
};

void work_summary_deinit(struct work_summary *summary);
void work_summary_add(struct work_summary *summary, const struct event *event);
/* Fills `top`, longest first, and returns how many there are. */
size_t work_summary_top(const struct work_summary *summary, struct kernel_time *top,
			size_t capacity);
