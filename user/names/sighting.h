/*
 * What a probe saw in a handle's memory. It holds for the launches until the next look.
 *
 * Its name is worked out when it is asked for, by the path that its kind has by then.
 */
#pragma once

#include "names/handle_kinds.h"

/* Shared by counting references, within one thread. */
struct sighting {
	unsigned int references;
	struct handle_kind *kind;
	uint32_t epoch;	      /* While it stays, no handle has been freed through a probed call. */
	uint64_t deadline_ns; /* Until then, launches wait for more evidence. */
	uint64_t read_deadline_ns; /* And for a late read, while one is under way; else 0. */

	/* The rest is for sighting.c. */
	struct snapshot *snapshot; /* NULL once it is of no more use. */
	struct kernel *kernel;	   /* What `path` leads to; or NULL. */
	struct name_path path;
	bool has_path, has_hint;
	uint64_t text_hash;
};

struct sighting *sighting_create(struct handle_kind *kind, uint32_t epoch, uint64_t deadline_ns);
/* Both accept NULL. */
struct sighting *sighting_retain(struct sighting *sighting);
void sighting_release(struct sighting *sighting);

void sighting_set_snapshot(struct sighting *sighting, struct snapshot *snapshot);
void sighting_drop_snapshot(struct sighting *sighting);
/* `text` may be NULL. So may `earlier`, whose kernel it shares if the text is the same. */
void sighting_set_text(struct sighting *sighting, const struct name_path *path, const char *text,
		       const struct sighting *earlier);

/* Lent; NULL if it has no name by now. Accepts NULL. */
struct kernel *sighting_kernel(struct sighting *sighting);
/* Whether more evidence may still change that. Accepts NULL. */
bool sighting_is_pending(struct sighting *sighting, uint64_t now_ns);
/* Checks its kind's path against what a symbol or a stack calls the same launch. Accepts NULL. */
void sighting_compare(struct sighting *sighting, struct kernel *kernel);
