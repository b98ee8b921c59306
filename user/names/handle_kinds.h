/* What a recording has found out about each library's kinds of handle, from all its processes. */
#pragma once

#include "names/path_file.h"
#include "names/path_search.h"
#include "process/module.h"

struct handle_kind {
	struct path_verdict verdict;
	unsigned int version; /* Grows when the verdict changes. */
	struct kind_key key;
	bool has_clones; /* As in a path_search. */

	/* The rest is for handle_kinds.c. */
	uint64_t file_hash; /* Of a library without a build id. */
	bool has_remembered, has_news;
	struct name_path remembered;
	path_vector refuted;
	struct sample samples[MAX_SAMPLES];
	size_t sample_count, samples_added;
};

/* A zeroed one is empty. */
struct handle_kinds {
	VECTOR(struct handle_kind *) all;
};

void handle_kinds_deinit(struct handle_kinds *kinds);
/* The kind lasts as long as `kinds`. NULL if there are too many. */
struct handle_kind *handle_kinds_get(struct handle_kinds *kinds, const struct module *library,
				     uint64_t table, struct handle_shape shape, bool has_clones);
/* Weighs the evidence that has come since the last time. */
void handle_kinds_update(struct handle_kinds *kinds);

/* It takes its own references. */
void handle_kind_add_sample(struct handle_kind *kind, struct sample sample);
/* Another source has a name for the handle in that snapshot, though it may spell it otherwise. */
void handle_kind_add_hint(struct handle_kind *kind, const struct snapshot *snapshot,
			  struct kernel *kernel);
/* Its path has given a wrong name. */
void handle_kind_refute(struct handle_kind *kind);
