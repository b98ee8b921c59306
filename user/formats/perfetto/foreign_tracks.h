/*
 * The tracks of foreign events. Those of a thread are children of its descriptor, which the
 * recorder's calls may share: so both show side by side, and neither nests in the other.
 */
#pragma once

#include "formats/perfetto/foreign_sequence.h"
#include "formats/perfetto/trace_writer.h"

/* Zeroed, but for `writer`. */
struct foreign_tracks {
	struct trace_writer *writer;
	struct hashmap uuids;	     /* By a track's id. */
	struct hashmap thread_uuids; /* By the hash of pid and tid. */
	struct hashmap owners;	     /* By a tid that `writer` knows: its pid, and who named it. */
	struct hashmap processes;    /* Those that have a descriptor. */
};

void foreign_tracks_deinit(struct foreign_tracks *tracks);

/* Takes EVENT_THREAD, EVENT_THREAD_END and EVENT_PROCESS, before `writer` does. */
void foreign_tracks_note(struct foreign_tracks *tracks, const struct event *event);
void foreign_tracks_describe(struct foreign_tracks *tracks, struct foreign_sequence *sequence,
			     uint64_t time_ns, const struct foreign_track *track);
