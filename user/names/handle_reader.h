/*
 * Makes sightings of the records that the probes send about one process's handles, and tells the
 * probes which paths to follow from now on.
 */
#pragma once

#include "base/hashmap.h"
#include "names/late_reader.h"
#include "names/sighting.h"
#include "process/address_space.h"

/* What the processes of a recording share. */
struct handle_services {
	struct handle_kinds kinds;
	size_t snapshot_bytes;
	int plans_fd;
	volatile struct handle_process *processes;
	const volatile uint32_t *is_recording;
	VECTOR(struct late_batch *) batches;
};

/* Takes in what the late reads have found since the last time. */
void handle_services_advance(struct handle_services *services);
void handle_services_deinit(struct handle_services *services);

struct bound_kind {
	struct handle_kind *kind;
	struct planned_kind planned;
	unsigned int planned_version;
	uint64_t deadline_ns;
};

/* A zeroed one is empty. */
struct handle_reader {
	struct hashmap pieces; /* By thread: the snapshot that is on its way. */
	VECTOR(struct bound_kind) kinds;
	uint64_t salt; /* Of its plan, if it has kinds. */
	struct hashmap handle_by_text;
	uint32_t epoch;		      /* That of the handles in `handle_by_text`. */
	struct late_batch *batch;     /* Or NULL. */
	uint64_t reads_paid_until_ns; /* When its late reads so far will be within the budget. */
};

/* It can be used further. */
void handle_reader_deinit(struct handle_reader *reader, struct handle_services *services);
void handle_reader_add_piece(struct handle_reader *reader, struct handle_services *services,
			     const struct piece_record *record, size_t size);

/* What is known of the handle besides. */
struct handle_context {
	const struct address_space *space;
	bool has_clones;
	struct kernel *known; /* Or NULL. */
	bool is_certain;
	struct sighting *earlier; /* Or NULL. */
};

/* Returns a reference, or NULL if the record says nothing of the handle. */
struct sighting *handle_reader_add_sighting(struct handle_reader *reader,
					    struct handle_services *services,
					    const struct sighting_record *record,
					    const struct handle_context *context);
/* Tells the probes of the verdicts that have changed. */
void handle_reader_update_plan(struct handle_reader *reader, struct handle_services *services,
			       uint32_t pid);
