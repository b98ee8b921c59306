/*
 * Limits how often dumps are saved. Each kind of trigger has an allowance of its own, so that none
 * can use up another's. It is arithmetic on the times that it is given.
 */
#pragma once

#include "base/hashmap.h"
#include "flight/trigger.h"

/* A zeroed one has its whole allowance. */
struct allowance {
	uint64_t repaid_ns[TRIGGER_LIMITS]; /* When all that was spent will have come back. */
	struct hashmap causes;
};

void allowance_deinit(struct allowance *allowance);

/* `is_free` if it joins a dump that its kind has paid for. Repeats have to wait ever longer. */
bool allowance_grant(struct allowance *allowance, const struct trigger *trigger, bool is_free);
