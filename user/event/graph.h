/*
 * Work that is recorded once and replayed: a CUDA or HIP graph, or a command list.
 *
 * It learns its kernels from the captured launches as they go to the sink, because only then are
 * their names final. Shared by counting references, within one thread.
 */
#pragma once

#include "base/hashmap.h"
#include "base/vector.h"
#include "event/event.h"

struct graph_kernel {
	struct kernel *kernel; /* NULL for those without a name. */
	uint64_t runs;	       /* In each replay. */
};

struct graph {
	unsigned int references;
	uint64_t capture;	     /* Numbers the recording's captures from 1; or 0. */
	const char *unknown_because; /* Set if its contents are not known. Constant. */
	uint64_t runs;
	VECTOR(struct graph_kernel) kernels; /* In the order of their first launches. */
	VECTOR(struct graph *) parts;	     /* The lists that one call replays together. */
	struct hashmap index_after;	     /* By a kernel's hash. */
	char *description;
	uint64_t description_hash;
};

struct graph *graph_create(uint64_t capture, const char *unknown_because);
/* Both accept NULL. */
struct graph *graph_retain(struct graph *graph);
void graph_release(struct graph *graph);

/* Brings the call's graphs up to date. Once for each call, before a sink sees it. */
void graph_note_call(const struct call *call);
/* Sets `description` to such as "scale (2), reduce (1)". */
void graph_describe(struct graph *graph);
