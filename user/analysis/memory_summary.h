/* The allocations that failed, and the stacks with the most memory that is live at the end. */
#pragma once

#include "event/event.h"

enum { TOP_MEMORY_SITES = 3 };

struct memory_site {
	char *description; /* The function and its innermost callers; NULL for no site. */
	bool has_bytes;
	uint64_t bytes, count;
	const char *result_name; /* Of a failure; or NULL. */
};

/* A zeroed one is empty. */
struct memory_summary {
	uint64_t failures, live_bytes, live_count;
	struct memory_site first_failure;
	struct memory_site top[TOP_MEMORY_SITES]; /* The largest first. */
};

void memory_summary_deinit(struct memory_summary *summary);
/* Takes CATEGORY_LIVE and CATEGORY_FAILED_ALLOC. */
void memory_summary_add(struct memory_summary *summary, const struct call *call);
