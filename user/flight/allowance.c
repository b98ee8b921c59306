#include "flight/allowance.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/memory.h"

#define REQUEST_COST_NS (10 * NS_PER_S)
#define USUAL_COST_NS (30 * 60 * NS_PER_S)
#define FIRST_WAIT_NS (60 * NS_PER_S)
/* A cause that has been away for this long is new again. */
#define QUIET_NS (60 * 60 * NS_PER_S)

enum { DUMPS_AT_ONCE = 5, MAX_CAUSES = 1024 };

struct cause {
	uint64_t seen_ns, due_ns, wait_ns;
};

void allowance_deinit(struct allowance *allowance)
{
	hashmap_free_all(&allowance->causes);
}

static struct cause *note_cause(struct allowance *allowance, uint64_t key, uint64_t time_ns)
{
	struct cause *cause = hashmap_get(&allowance->causes, key);
	if (!cause) {
		if (allowance->causes.count >= MAX_CAUSES)
			hashmap_free_all(&allowance->causes);
		cause = NEW(struct cause);
		hashmap_put(&allowance->causes, key, cause);
	}
	if (time_ns > cause->seen_ns + QUIET_NS)
		*cause = (struct cause){ 0 };
	cause->seen_ns = time_ns;
	return cause;
}

static bool pay(struct allowance *allowance, const struct trigger *trigger)
{
	uint64_t cost_ns = trigger->kind == TRIGGER_REQUEST ? REQUEST_COST_NS : USUAL_COST_NS;
	int limit = trigger_limit(trigger);
	uint64_t repaid_ns = MAX(allowance->repaid_ns[limit], trigger->time_ns) + cost_ns;
	if (repaid_ns - trigger->time_ns > DUMPS_AT_ONCE * cost_ns)
		return false;
	allowance->repaid_ns[limit] = repaid_ns;
	return true;
}

bool allowance_grant(struct allowance *allowance, const struct trigger *trigger, bool is_free)
{
	uint64_t key = trigger_cause(trigger);
	struct cause *cause = key ? note_cause(allowance, key, trigger->time_ns) : NULL;
	if ((cause && trigger->time_ns < cause->due_ns) || !(is_free || pay(allowance, trigger)))
		return false;
	if (cause) {
		cause->wait_ns = cause->wait_ns ? 4 * cause->wait_ns : FIRST_WAIT_NS;
		cause->due_ns = trigger->time_ns + cause->wait_ns;
	}
	return true;
}
