/*
 * A sink that adds up one period of a recording, for the summary beside its trace and for the
 * metrics. Its memory is bounded, however long the recording is. For one thread.
 *
 * For each period: period_add() for every event, period_close(), whatever reads it (json_lines.h,
 * metrics.h), and then period_next().
 */
#pragma once

#include "event/event.h"

/* What the events do not say. The texts are lent until period_next(), and may be any bytes. */
struct period_facts {
	const char *host;
	const char *mode;	   /* "sample" or "sidecar". */
	const char *trace_name;	   /* Without its folder; NULL if no trace was kept. */
	uint64_t start_ns, end_ns; /* On the events' clock. */
	uint64_t start_epoch_ns;   /* The same moment as `start_ns`, on CLOCK_REALTIME. */
	double budget;		   /* From 0 to 1; 0 if there is no limit. */
	double overhead;	   /* Of the busiest thread, from 0 to 1; NAN if unknown. */
	uint64_t unwritten_calls;  /* This period's, which its trace had no room for. */
	uint64_t warnings;	   /* How many gpuobs gave in this period. */
	const char *own_name;	   /* Of a summary that is kept without a trace; or NULL. */
};

struct period;

struct period *period_create(void);
/* Accepts NULL. */
void period_destroy(struct period *period);

void period_add(struct period *period, const struct event *event);
/*
 * Whether a GPU was used in this period so far: a call was made, lost or is still open, a job ran,
 * or a device was busy or reported an error. It may be asked at any time.
 */
bool period_has_work(const struct period *period);

/* Counts what is still open up to the end. Add no event until period_next(). */
void period_close(struct period *period, const struct period_facts *facts);
/* Starts where the closed one ended. Processes, devices, open calls and gaps stay. */
void period_next(struct period *period);
