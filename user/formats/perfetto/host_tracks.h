/*
 * Threads on and off the CPU. An interval off it is a thread state, and a slice with its reason and
 * stack on a track beside the thread's, where it is not taken for a call. A sample is a PerfSample.
 */
#pragma once

#include "formats/perfetto/cpu_moments.h"
#include "formats/perfetto/sample_tracks.h"

/* Zeroed, but for `last_sequence_id`. */
struct host_tracks {
	uint32_t *last_sequence_id; /* Of the whole trace. */
	struct hashmap threads;
	size_t off_cpu_tracks;
	struct sample_tracks samples;
	struct hashmap ended_state_ns; /* By tid, which goes on after an exec. */
	struct cpu_moments run_starts;
};

void host_tracks_deinit(struct host_tracks *tracks);

void host_tracks_name_thread(struct host_tracks *tracks, const struct thread_info *thread);
void host_tracks_end_thread(struct host_tracks *tracks, int tid, uint64_t time_ns,
			    byte_vector *out);
void host_tracks_put_off_cpu(struct host_tracks *tracks, uint64_t time_ns,
			     const struct off_cpu *interval, byte_vector *out);
void host_tracks_put_sample(struct host_tracks *tracks, uint64_t time_ns,
			    const struct cpu_sample *sample, byte_vector *out);
/* Before each batch is written, since it may be the last: ends the states that are over. */
void host_tracks_settle(struct host_tracks *tracks, byte_vector *out);
