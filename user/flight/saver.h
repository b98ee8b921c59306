/*
 * The part of the flight recorder that turns triggers into dumps. Triggers that come close together
 * share one, and one is written at a time.
 */
#pragma once

#include "flight/allowance.h"
#include "flight/dump.h"
#include "flight/flight.h"
#include "flight/looker.h"

/* Where the recording stands. */
struct progress {
	uint64_t now_ns;
	uint64_t delivered_ns; /* The calls that had ended by then have come. */
	uint64_t settled_ns;   /* And so have those that had begun. */
	bool is_over;
};

/* The rest starts zeroed. */
struct saver {
	const struct flight_options *options;
	struct history *history; /* NULL without a stretch. */
	const struct carry_over *carry;
	struct looker *looker;

	uint64_t start_ns; /* Of the recording. */
	remark_vector warnings;
	struct allowance allowance;
	uint64_t saved, failed, suppressed;
	uint64_t newly_suppressed; /* Since the last dump. */
	unsigned int told_limits;  /* A bit for each that was said to be suppressed, since then. */
	struct trigger last_suppressed;

	/* For the next dump. */
	VECTOR(struct trigger) triggers;
	uint64_t unlisted_triggers;
	bool wants_answer;
	uint64_t asked_ns; /* When its look began; 0 unless that is awaited. */
	byte_vector answer;

	/* The one that is being written, unless `stem` is NULL. */
	struct dump dump;
	char *stem;
	struct trigger main_trigger;
	unsigned int attempts;
};

void saver_deinit(struct saver *saver);

/* Returns false if the rate limit suppresses it. That is counted unless it `is_repeat`. */
bool saver_offer(struct saver *saver, const struct trigger *trigger, bool is_repeat);
/* `pids` are what `stuck` is to look at. Once the recording is over, this waits for its work. */
void saver_advance(struct saver *saver, const struct progress *progress, const int_vector *pids);
/* What is older than this, no dump will need. */
uint64_t saver_needs_from_ns(const struct saver *saver, uint64_t settled_ns);
