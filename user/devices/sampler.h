/* gpuobs's end of a process that runs one back end. Nothing here waits for that process. */
#pragma once

#include "devices/backend.h"

struct sampler {
	const struct backend *backend;
	const struct sampler_setup *setup;
	int pid; /* 0 once it is reaped. */
	int fd;	 /* -1 once it is killed. */
	bool is_open, is_sampling, has_latest_targets;
	uint64_t started_ns;
	uint64_t silent_since_ns; /* Of the pace that has hung; or 0. */
	uint64_t heard_ns[MAX_PACES], sent_ns[MAX_PACES];
	unsigned int rounds[MAX_PACES];
};

struct error *sampler_init(struct sampler *sampler, const struct backend *backend,
			   const struct sampler_setup *setup);
/* Kills it, with whatever it has started. */
void sampler_kill(struct sampler *sampler);
/* Returns true once it is gone. One that is stuck in a driver may never be. */
bool sampler_reap(struct sampler *sampler);

/* The first list starts the sampling. It may have to be sent again later. */
void sampler_send_targets(struct sampler *sampler, const int_vector *pids);
/* Returns the size of the next report, or 0 if there is none yet. */
size_t sampler_receive(struct sampler *sampler, struct report *report_out);
/* After all reports were received: says how it has failed, or returns NULL. */
struct error *sampler_check(struct sampler *sampler);
/* Whether the first pace, or every pace, has ended that many rounds. */
bool sampler_has_done(const struct sampler *sampler, unsigned int rounds, bool of_every_pace);
