/* Adds calls, device work and CPU samples up by stack, kernel and process. */
#pragma once

#include "analysis/coverage.h"
#include "analysis/unseen.h"
#include "formats/pprof/tables.h"

enum measure {
	CALLS,
	HOST_TIME,
	DEVICE_TIME,
	BYTES,
	SAMPLES,
	CPU_TIME,
	UNSEEN_CALLS,
	OPERATORS,
	OPERATOR_TIME,
	MEASURES
};

/* A stack and a function in a process. */
struct site {
	byte_vector fields; /* Of a Sample: locations and labels. */
};

struct tally {
	const struct site *site;
	struct kernel *kernel; /* Or NULL. */
	uint64_t values[MEASURES];
	double unseen_calls;
};

struct waiting_work {
	uint64_t id, duration_ns;
	int pid;
	struct kernel *kernel;
};

/* A zeroed one is empty. */
struct tallies {
	struct pprof_tables tables;
	struct hashmap labels_by_pid, sites, threads, by_key;
	VECTOR(struct tally *) ordered;
	struct hashmap launches[2]; /* From the id of work to a site. The first are the newer. */
	VECTOR(struct waiting_work) waiting;
	struct unseen unseen;
	/* Of the recording at hand. */
	char *host;
	uint64_t start_ns, epoch_ns;
	struct losses losses;
	/* Of all. */
	struct interval wall_span; /* Of those with a wall clock. */
	struct hashmap unfinished; /* The calls that a later recording may go on with. */
	uint64_t longest_ns, untimed_calls, lost_events, lost_host_events;
	uint64_t doubled_calls, doubled_work;
	bool has_work, has_pauses;
};

/* Takes one recording after another, each from its EVENT_START to its EVENT_END. */
void tallies_add(struct tallies *all, const struct event *event);
void tallies_deinit(struct tallies *all);
