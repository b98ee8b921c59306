#include "flight/trigger.h"

#include <inttypes.h>
#include <signal.h>

#include "base/hashmap.h"
#include "base/text.h"
#include "base/units.h"

const char *trigger_kind_name(enum trigger_kind kind)
{
	static const char *const names[TRIGGER_KINDS] = { "death", "stall", "xid", "failure",
							  "sigusr1" };
	return names[kind];
}

bool trigger_signal_is_ordinary(int signal)
{
	return signal == SIGTERM || signal == SIGINT || signal == SIGHUP || signal == SIGPIPE;
}

int trigger_limit(const struct trigger *trigger)
{
	return trigger->kind == TRIGGER_DEATH && trigger_signal_is_ordinary((int)trigger->number)
		       ? LIMIT_OF_TERMINATIONS
		       : (int)trigger->kind;
}

/* Without the process, since every rank fails alike. */
uint64_t trigger_cause(const struct trigger *trigger)
{
	if (trigger->kind != TRIGGER_FAILURE && trigger->kind != TRIGGER_XID)
		return 0;
	const int64_t parts[] = { trigger->kind, trigger->number, trigger->device };
	return hash_string(trigger->name, hash_bytes(parts, sizeof(parts), 0)) | 1;
}

static char *describe_failure(const struct trigger *trigger, const char *function)
{
	AUTO_FREE char *code = must_format("%" PRId64, trigger->number);
	return must_format("%s failed%s%s in pid %d, thread %d", function,
			   trigger->has_number ? " with " : "",
			   trigger->result_name	 ? trigger->result_name
			   : trigger->has_number ? code
						 : "",
			   trigger->pid, trigger->tid);
}

static char *describe_death(const struct trigger *trigger, const char *process)
{
	const char *name = sigabbrev_np((int)trigger->number);
	return name ? must_format("pid %d (%s) was killed by SIG%s", trigger->pid, process, name)
		    : must_format("pid %d (%s) was killed by signal %" PRId64, trigger->pid,
				  process, trigger->number);
}

char *trigger_describe(const struct trigger *trigger)
{
	AUTO_FREE char *name = text_valid_utf8(trigger->name);
	switch (trigger->kind) {
	case TRIGGER_DEATH:
		return describe_death(trigger, name);
	case TRIGGER_STALL:
		return must_format("stall: thread %d of pid %d has been inside %s for %s %s",
				   trigger->tid, trigger->pid, name,
				   trigger->is_inferred ? "what seems" : "at least",
				   units_duration((uint64_t)trigger->number).text);
	case TRIGGER_XID:
		return must_format("GPU %d reported Xid %" PRId64, trigger->device,
				   trigger->number);
	case TRIGGER_FAILURE:
		return describe_failure(trigger, name);
	default:
		return must_strdup("SIGUSR1 asked for a dump");
	}
}
