/*
 * Notices when a probed file is written to in place.
 *
 * The kernel ties a probe to an inode and an offset, and remembers the instruction that was there.
 * If it stayed, it would land in the middle of the new code when that is loaded.
 */
#pragma once

#include "base/hashmap.h"
#include "process/module.h"

struct rewrite_watch {
	int fd;		     /* Readable after a write. -1 if nothing can be watched. */
	struct hashmap uses; /* Counts by id. */
};

void rewrite_watch_init(struct rewrite_watch *watch);
void rewrite_watch_deinit(struct rewrite_watch *watch);

/* Returns the file's id, or 0. Each add needs a remove. */
int rewrite_watch_add(struct rewrite_watch *watch, const struct module *module);
void rewrite_watch_remove(struct rewrite_watch *watch, int id);
/* Appends the ids of the files that have been written to since the last call. */
void rewrite_watch_take(struct rewrite_watch *watch, int_vector *ids);
