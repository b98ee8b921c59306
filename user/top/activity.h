/*
 * A sink that adds up what each process does in an interval. Its memory is bounded by what is
 * alive. For one thread.
 *
 * Events come some time after they happened. So an interval is taken a while after its end, and
 * whatever lies past that end is kept apart for the next one.
 */
#pragma once

#include "analysis/coverage.h"
#include "formats/fleet/call_rows.h"

enum certainty {
	FIGURE_UNKNOWN,
	FIGURE_EXACT,
	FIGURE_ESTIMATED, /* Probes were paused for the overhead budget. */
	FIGURE_AT_LEAST,  /* Something was not seen. */
};

struct figure {
	enum certainty certainty;
	double value;
};

enum measure {
	MEASURE_LAUNCHES, /* A second. */
	MEASURE_WAITING,  /* From 0 to 1, of the thread that waited most. */
	MEASURE_COPIED,	  /* Bytes a second. */
	CALL_MEASURES,
	MEASURE_MEMORY = CALL_MEASURES,
	MEASURE_KINDS,
};

/* Its pointers are lent until the next event or activity_next(). */
struct process_row {
	const struct row_process *process;
	bool has_exited;
	struct figure figures[MEASURE_KINDS];
	const char *top_kernel;	   /* By launches; NULL if there is none with a name. */
	const char *blind_because; /* Why calls may have been missed; or NULL. */
};

typedef VECTOR(struct process_row) process_row_vector;

/* Gives a live target's name and labels. Returns false for any other pid. */
typedef bool process_finder(void *context, int pid, struct thread_info *info_out);

struct activity;

struct activity *activity_create(struct interval first);
/* Accepts NULL. */
void activity_destroy(struct activity *activity);

void activity_add(struct activity *activity, const struct event *event);
/* Gives a process a row although no event is about it. */
void activity_include(struct activity *activity, int pid);

/* Ends the interval, at its planned end or, if no event is later, before. Appends its rows. */
void activity_take(struct activity *activity, uint64_t end_ns, process_finder *find, void *context,
		   process_row_vector *rows);
/* Plans the next interval's end, which no event so far lies past. */
void activity_next(struct activity *activity, uint64_t end_ns);
