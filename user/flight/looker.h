/* Takes the snapshots of `stuck` on a thread of its own, so that the recording need not wait. */
#pragma once

#include "base/error.h"
#include "stuck/snapshot.h"

enum look_kind {
	LOOK_FOR_CALLS,	 /* Quick: which call each thread is in. */
	LOOK_FOR_ANSWER, /* All that `gpuobs stuck` would say. */
	LOOK_KINDS,
};

struct look_result {
	int_vector pids; /* Those that were asked for. */
	uint64_t end_ns;
	struct stuck_snapshot snapshot;
	struct error *failure;
};

struct looker;

/* Its thread starts with the first request. */
struct looker *looker_create(void);
/* Accepts NULL. */
void looker_destroy(struct looker *looker);

/* One of each kind may be under way. Returns false if one is, or its result was not taken. */
bool looker_ask(struct looker *looker, enum look_kind kind, const int_vector *pids);
/* NULL if there is none after that time. */
struct look_result *looker_take(struct looker *looker, enum look_kind kind, uint64_t timeout_ns);
/* Accepts NULL. */
void look_result_destroy(struct look_result *result);
