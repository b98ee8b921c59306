/*
 * Devices' counters as GpuCounterEvents, and those of processes as TrackEvents.
 *
 * Perfetto v51 to v55 give each GpuCounterEvent the value of the next one, and the last one 0. So
 * the old value is written again a nanosecond before each change and at the end, which makes every
 * version draw the same steps.
 */
#pragma once

#include "base/hashmap.h"
#include "event/event.h"
#include "formats/perfetto/plain_events.h"

/* A zeroed one is empty. */
struct counter_tracks {
	struct device_series *devices[MAX_DEVICES];
	uint32_t series_count;
	struct hashmap process_tracks;
};

void counter_tracks_deinit(struct counter_tracks *tracks);

void counter_tracks_put(struct counter_tracks *tracks, uint64_t time_ns,
			const struct counter_values *values, byte_vector *out);
void counter_tracks_put_process(struct counter_tracks *tracks, uint64_t time_ns,
				const struct process_counter *sample, byte_vector *out);
void counter_tracks_close(const struct counter_tracks *tracks, uint64_t time_ns, byte_vector *out);
