/*
 * The sink of `sample` and `sidecar`. It cuts a recording into periods, each of which ends as an
 * outcome in the metrics and, unless it is idle, as a trace with its summary.
 */
#pragma once

#include "event/event.h"
#include "formats/perfetto/batch_writer.h"
#include "unattended/outcomes.h"

struct captures;

struct captures_options {
	struct outcomes *outcomes;
	enum compression compression;
	uint64_t max_trace_bytes;
	/* A trace that is full or has failed is followed by the next, and failures are warnings. */
	bool goes_on;
	/* At a cut, when no file is open. It may change the folder. */
	void (*between_periods)(void *context);
	void *context;
	/* Set for a flight recorder: periods then have no trace, and this gets their warnings. */
	void (*on_warning)(void *context, uint64_t time_ns, const char *text);
};

struct captures *captures_create(const struct captures_options *options);
/* Drops a period that was not finished. */
void captures_destroy(struct captures *captures);

/* The three functions of a recorder's sink. Events may come before the first period. */
void captures_add(void *state, const struct event *event);
bool captures_is_done(void *state);
uint64_t captures_room(void *state);
/* A listener for the log, which any thread may call. The text goes into the trace. */
void captures_add_warning(void *state, const char *text);

/* Begins the first period. With `goes_on` this returns NULL, and later checkpoints try again. */
struct error *captures_start(struct captures *captures);
void captures_checkpoint(struct captures *captures);
/* True if the trace is nearly full, or has failed. */
bool captures_wants_cut(const struct captures *captures);
/* Ends a period and begins the next. `overhead` is NAN if it is unknown. */
void captures_cut(struct captures *captures, uint64_t time_ns, double overhead);
/* Ends the last period, after the recorder has stopped. A failure is in the metrics already. */
struct error *captures_finish(struct captures *captures, double overhead);

/* This period keeps its trace even without a call. */
void captures_note_use(struct captures *captures);
/* Looks at the open gaps, since unknown is not idle. The recorder's stop would end them. */
void captures_note_blindness(struct captures *captures);
void captures_forget_counters(struct captures *captures);
/* Whether a call has begun or ended since the last question. */
bool captures_take_activity(struct captures *captures);
/* Also while the overhead budget keeps calls from being seen. */
bool captures_has_open_call(const struct captures *captures);
