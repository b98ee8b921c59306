/*
 * Finds where one kind of handle keeps its kernel's name, by comparing snapshots.
 *
 * Handles also lead to the names of modules, arguments, devices and other kernels. So the answer is
 * the shortest path that holds for every handle, and there is none while two are as good.
 */
#pragma once

#include "event/event.h"
#include "names/snapshot.h"

enum { MAX_SAMPLES = 32 };

struct sample {
	struct snapshot *snapshot; /* It has at least one text. */
	uint64_t process;
	struct kernel *known; /* What another source calls it; or NULL. */
	bool is_certain;      /* A path that gives another name is wrong. */
};

struct path_search {
	const struct sample *samples;
	size_t sample_count;
	bool has_clones; /* The API makes any number of handles for one kernel. */
	const struct name_path *remembered; /* Or NULL. */
	const path_vector *refuted;
};

struct path_verdict {
	enum path_trust trust;
	struct name_path path;
	bool is_proven; /* By these samples. */
	bool is_worth_keeping;
	bool refutes_remembered;
};

struct path_verdict path_search_run(const struct path_search *search);
