/* Buffered bytes on their way to a file, packed or not. The first failure is kept for the end. */
#pragma once

#include "base/output_file.h"
#include "event/event.h"

enum packing { PACKING_NONE, PACKING_GZIP, PACKING_ZSTD };

struct output;

/* The file must outlive it. */
struct output *output_create(struct output_file *file, enum packing packing);
void output_write(struct output *output, const void *bytes, size_t size);
/* Writes what is left, and destroys it. */
struct error *output_finish(struct output *output);

/* A sink that writes one format. It gets one EVENT_START first, and one EVENT_END last. */
struct format_writer {
	struct sink sink;
	/* Writes the rest, and warns of what the format could not hold. */
	struct error *(*finish)(void *state);
	void (*destroy)(void *state);
};
