/* Samples of the CPU. Each is a PerfSample, with a record of what that has no field for. */
#pragma once

#include "formats/perfetto/sequence.h"

/* A zeroed one is empty. */
struct sample_tracks {
	struct hashmap by_counter; /* By the hash of its name. */
	bool has_said_timeless;
};

void sample_tracks_deinit(struct sample_tracks *tracks);
void sample_tracks_put(struct sample_tracks *tracks, uint32_t *last_sequence_id, uint64_t time_ns,
		       const struct cpu_sample *sample, byte_vector *out);

/* One that Perfetto takes. */
static inline unsigned int known_cpu(int cpu)
{
	enum { HIGHEST_CPU = 1023 };
	return MIN((unsigned int)MAX(cpu, 0), HIGHEST_CPU);
}
