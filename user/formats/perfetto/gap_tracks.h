/*
 * Unobserved intervals as slices on the "gpuobs" track. Slices on one track must nest, so gaps that
 * overlap go on further tracks of that name, which the viewer shows as one.
 */
#pragma once

#include "event/event.h"
#include "formats/perfetto/proto.h"

struct gap_lane {
	uint64_t open_gap_id; /* 0 for none. */
	uint64_t last_ns;
};

/* A zeroed one is empty. */
struct gap_tracks {
	VECTOR(struct gap_lane) lanes;
};

/* Packets without interned data or deltas, from any part of the writer. */
enum { PLAIN_SEQUENCE_ID = 1 };

void gap_tracks_deinit(struct gap_tracks *tracks);
void gap_tracks_put_begin(struct gap_tracks *tracks, uint64_t time_ns, const struct gap *gap,
			  byte_vector *out);
void gap_tracks_put_end(struct gap_tracks *tracks, uint64_t time_ns, uint64_t gap_id,
			byte_vector *out);
