/*
 * Events as bytes, for this process alone: constants and timelines stay addresses.
 *
 * A stream defines each stack, frame, kernel and graph where it first uses it, and then refers to
 * it by number. So it has to be unpacked from its start, and needs nothing else.
 */
#pragma once

#include "base/cursor.h"
#include "base/hashmap.h"
#include "base/vector.h"
#include "event/event.h"

enum shared_kind {
	SHARED_MAPPING,
	SHARED_FRAME,
	SHARED_STACK,
	SHARED_KERNEL,
	SHARED_GRAPH,
	SHARED_KINDS,
};

/* A zeroed one starts a stream. The caller may take `bytes` away between events. */
struct packer {
	byte_vector bytes;
	struct hashmap numbers[SHARED_KINDS]; /* By hash. */
	size_t definitions;
	uint64_t time_ns;
};

void packer_deinit(struct packer *packer);
void packer_add(struct packer *packer, const struct event *event);

/* A zeroed one starts a stream. Any thread may have one. */
struct unpacker {
	struct cursor cursor; /* The caller sets it to the next whole events. */
	VECTOR(void *) shared[SHARED_KINDS];
	text_vector texts;
	uint64_t time_ns;
};

void unpacker_deinit(struct unpacker *unpacker);
/* Gives the sink the event at the cursor. */
void unpacker_emit(struct unpacker *unpacker, const struct sink *sink);

enum { MAX_LAYOUT_TEXTS = 4 };

/* What an event points to is copied whole, and then the texts at these offsets.
 */
struct event_layout {
	size_t size;
	size_t texts[MAX_LAYOUT_TEXTS];
	size_t text_count;
};

/* Not for calls and their ends, which are most of a stream and are packed field by field. */
struct event_layout event_layout_of(enum event_kind kind);

enum call_flag {
	PACKED_HAS_KERNEL = 1,
	PACKED_IS_SAMPLE = 2,
	PACKED_HAS_RARE_PARTS = 4, /* A timeline, a label or a graph. */
};
