/*
 * Reads a running process's ordinary memory from outside, also where a page has to be faulted in.
 *
 * It never touches a device's mapping, memory that has moved to a device, or an absent page that
 * userfaultfd could be asked for. Opening and reading wait for the process's memory lock and for
 * files, so they need a thread that can be abandoned.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

struct remote_range {
	uint64_t start, end;
	bool is_executable;
	enum backing {
		BACKING_UNASKED,
		BACKING_UNKNOWN,
		BACKING_DEVICE,
		BACKING_ANONYMOUS,
		BACKING_SHARED, /* Also any file that is only in memory. */
		BACKING_FILE,
	} backing;
};

struct remote_memory {
	int tid, pagemap_fd;
	VECTOR(struct remote_range) ranges;
};

enum remote_read {
	REMOTE_READ,
	REMOTE_NOTHING, /* It is no ordinary memory, or has never been written. */
	REMOTE_UNKNOWN, /* There may be something, but it cannot or must not be read. */
};

/* Through any live thread. If it fails, every read gives REMOTE_UNKNOWN. */
void remote_memory_open(struct remote_memory *memory, int tid);
void remote_memory_close(struct remote_memory *memory);

/* NULL if nothing was mapped there when it was opened. */
struct remote_range *remote_memory_find(const struct remote_memory *memory, uint64_t address);
/* The bytes must lie in one page. */
enum remote_read remote_memory_read(struct remote_memory *memory, uint64_t address, void *bytes,
				    size_t size);
