/*
 * The part of a recording that `--device-timing` adds. Only the event thread calls it.
 *
 *   agent's ring -> submissions -> finished work -> waits -> sink
 *        +--------> notes -> the calls of their threads (capture/thread_notes.c)
 *
 * A drain reads the agents first. Whatever a probe has recorded by then, the agent's records from
 * inside that call are therefore known.
 */
#pragma once

#include "process/change.h"
#include "timing/timed_process.h"

struct timing;

struct timing_options {
	const char *socket_name; /* For a command's agents; or NULL. */
	unsigned int apis;
	struct sink sink;
	struct registry *registry;
	struct gaps *gaps;
};

struct error *timing_create(const struct timing_options *options, struct timing **timing_out);
/* Accepts NULL. */
void timing_destroy(struct timing *timing);

/* Wakes the agents that these changes show, and waits a moment for them. */
void timing_wake(struct timing *timing, const change_vector *changes);
void timing_start(struct timing *timing, uint64_t time_ns);

/* It lives until that process's exit is added. */
struct timed_process *timing_process(struct timing *timing, int pid);
/* An exec or an exit, only after the program's calls have been ended. */
void timing_add_change(struct timing *timing, const struct change *change);

void timing_read(struct timing *timing);
/* Before each record and change. */
void timing_claim_offers(struct timing *timing, uint64_t until_ns);
/* Every call up to that time has been seen. */
void timing_advance(struct timing *timing, uint64_t until_ns);

/* The probes are off. */
void timing_end(struct timing *timing, uint64_t time_ns);
/* Whether work that was submitted before the end is still to be reported. */
bool timing_expects_work(const struct timing *timing);
/* Lets the agents sleep, and passes on all that is left. */
void timing_finish(struct timing *timing);

/* If so, there is no lease to renew and nothing to read. */
bool timing_is_idle(const struct timing *timing);
/* For a recording whose targets are running already. */
void timing_explain_if_no_agent(struct timing *timing);

struct timing_status {
	uint64_t lost_records;
	uint64_t unfinished; /* Submissions that got no times. */
	bool has_seen_agent;
};
struct timing_status timing_status(const struct timing *timing);
