/* The line that says how far a long run is. It is drawn on a terminal only. For one thread. */
#pragma once

#include <stdint.h>

/* Cheap enough for every few thousand events. `total` is 0 if unknown, and `done` then bytes. */
void progress_show(const char *verb, const char *name, uint64_t done, uint64_t total);
/* Before anything goes to standard output. */
void progress_clear(void);
