/* What `record`, `sample` and `sidecar` share: the wait for the start, and the loop that drains. */
#pragma once

#include "base/clock.h"
#include "cli/record_settings.h"
#include "cli/stop_signals.h"
#include "flight/flight.h"

/* A multiple that is nearer than this would be met by some nodes and missed by others. */
#define MIN_ALIGN_LEAD_NS (2 * NS_PER_S)

struct recording_loop {
	const struct record_settings *settings;
	struct stop_signals *signals;
	void *context;
	/* Asked after each drain, and now and then during the waits. */
	bool (*is_done)(void *context);
	/* About twice a second, after the recorder's own. */
	void (*checkpoint)(void *context);

	/* These two may be NULL. */
	/* How long the loop may sleep unless a target makes a call; 0 keeps it awake. */
	uint64_t (*doze_ns)(void *context);
	/* A call has ended a doze, and is not drained yet. */
	void (*on_wake)(void *context);

	bool outlives_targets;
	struct recorder *recorder;
	struct flight *flight;	 /* Or NULL. */
	uint64_t start_epoch_ns; /* What --align has chosen. */
	uint64_t drained_ns;	 /* When the last drain began. */
};

/* Sets this process up for recording. The options lack only their sink. */
struct recorder_options recording_loop_prepare(const struct record_settings *settings);

/* Each of these returns false if a signal or `is_done` has ended the wait. */
bool recording_loop_sleep(struct recording_loop *loop, uint64_t duration_ns);
/* Before the recorder is created. Probes cost time even while they record nothing. */
bool recording_loop_wait_to_attach(struct recording_loop *loop);
bool recording_loop_wait_for_probes(struct recording_loop *loop);
/* For the moment that --align asks for. */
bool recording_loop_wait_to_start(struct recording_loop *loop);

/* Until a signal, the duration's end, the last target's exit or `is_done`. */
void recording_loop_run(struct recording_loop *loop);
/* After the recorder has stopped. */
void recording_loop_finish_flight(struct recording_loop *loop);
