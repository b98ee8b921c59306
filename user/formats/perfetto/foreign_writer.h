/* The events of event/foreign.h as TrackEvents and GpuRenderStageEvents. */
#pragma once

#include "formats/perfetto/foreign_tracks.h"

struct foreign_writer {
	struct foreign_sequence sequence;
	struct foreign_tracks tracks;
	struct hashmap queues; /* By the hash of process, device and stream. */
	unsigned int fact_sets;
};

/* It adds its packets to those of `writer`. */
void foreign_writer_init(struct foreign_writer *foreign, struct trace_writer *writer);
void foreign_writer_deinit(struct foreign_writer *foreign);
/* Sees every event before `writer` does. Returns false if it is not a foreign one. */
bool foreign_writer_take(struct foreign_writer *foreign, const struct event *event);
