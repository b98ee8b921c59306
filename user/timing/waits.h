/*
 * Finds the work that ended each wait: of all that the wait covers, the last to end, if that was
 * during the wait. The answer comes later than the wait's return, which the naming queue holds
 * back.
 */
#pragma once

#include "timing/finished_work.h"

enum wait_scope { WAIT_FOR_STREAM, WAIT_FOR_EVENTS, WAIT_FOR_DEVICE };

/* Shared by counting references. */
struct wait {
	unsigned int references;
	bool is_settled;
	uint64_t work; /* 0 for none. */

	enum agent_hook hook;
	enum wait_scope scope;
	int tid;
	uint64_t start_ns, end_ns;
	uint64_t covers_until_ns; /* Later submissions are not waited for. */
	uint64_t stream;
	int64_t ordinal; /* Or -1. */
	size_t event_count;
	uint64_t events[];
};

struct wait *wait_create(size_t event_count);
/* Both accept NULL. */
struct wait *wait_retain(struct wait *wait);
void wait_release(struct wait *wait);

/* One process's. A zeroed one is empty. */
struct waits {
	VECTOR(struct wait *) open; /* In the order of their ends. */
	struct hashmap marks;	    /* By CUDA event: where it was last recorded. */
	bool has_several_devices;
};

/* Those that are open get no work. */
void waits_deinit(struct waits *waits);
void waits_add(struct waits *waits, struct wait *wait);

void waits_mark_event(struct waits *waits, uint64_t event, uint64_t stream, int tid,
		      uint64_t time_ns);
/* Makes it a wait for the event's stream, unless no record of that is known since then. */
bool waits_aim_at_event(const struct waits *waits, uint64_t event, uint64_t since_ns,
			struct wait *wait);

/* At UINT64_MAX, nothing more will come. Returns the end of the first that stays open, or `now_ns`.
 */
uint64_t waits_settle(struct waits *waits, struct submissions *submissions,
		      struct finished_work *held, uint64_t now_ns);
