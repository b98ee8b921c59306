/* Why a dump is saved. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum trigger_kind {
	/* A dump with several triggers is named after the first of these. */
	TRIGGER_DEATH,
	TRIGGER_STALL,
	TRIGGER_XID,
	TRIGGER_FAILURE,
	TRIGGER_REQUEST,
	TRIGGER_KINDS,
};

/* Each kind has a rate limit of its own, and so have the deaths that were asked for. */
enum { LIMIT_OF_TERMINATIONS = TRIGGER_KINDS, TRIGGER_LIMITS };

/* It points only to constants, so that it can be kept. */
struct trigger {
	enum trigger_kind kind;
	uint64_t time_ns;
	int pid, tid, device;
	char name[96];		 /* Of the function, or of the process that has died. */
	const char *result_name; /* Or NULL. */
	bool is_inferred;	 /* Of a stall: an entry could have gone unseen in part of it. */
	bool has_number;
	int64_t number; /* The result, the Xid or the signal; of a stall, its length so far. */
};

/* Fit for a file's name. */
const char *trigger_kind_name(enum trigger_kind kind);
/* Whether it is a signal that ends processes in the ordinary course of things. */
bool trigger_signal_is_ordinary(int signal);
/* Which rate limit it counts against. */
int trigger_limit(const struct trigger *trigger);
/* Equal for the repeats of a failure or an Xid error; 0 for the other kinds. */
uint64_t trigger_cause(const struct trigger *trigger);
/* Valid UTF-8, to be freed. */
char *trigger_describe(const struct trigger *trigger);
