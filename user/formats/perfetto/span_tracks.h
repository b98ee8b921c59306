/*
 * Gaps and scheduler jobs as slices. Slices on one track must nest, so those that overlap go on
 * further tracks of the same name, which the viewer shows as one.
 */
#pragma once

#include "base/hashmap.h"
#include "event/event.h"
#include "formats/perfetto/plain_events.h"

/* A zeroed one is empty. */
struct span_tracks {
	struct hashmap first_lanes; /* By the hash of the track's name. */
	struct hashmap open_gaps, open_jobs;
	uint32_t lane_count;
};

void span_tracks_deinit(struct span_tracks *tracks);

const char *gap_category(enum gap_subject subject);
void span_tracks_begin_gap(struct span_tracks *tracks, uint64_t time_ns, const struct gap *gap,
			   byte_vector *out);
void span_tracks_end_gap(struct span_tracks *tracks, uint64_t time_ns, uint64_t gap_id,
			 byte_vector *out);
void span_tracks_put_warning(struct span_tracks *tracks, uint64_t time_ns, const char *text,
			     byte_vector *out);
void span_tracks_begin_job(struct span_tracks *tracks, uint64_t time_ns, const struct job_span *job,
			   byte_vector *out);
void span_tracks_end_job(struct span_tracks *tracks, uint64_t time_ns, const struct job_span *job,
			 byte_vector *out);
