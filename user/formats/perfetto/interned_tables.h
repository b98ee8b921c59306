/* One sequence's interned data as it is read back: the other end of interning.h. */
#pragma once

#include "event/event.h"
#include "formats/perfetto/proto.h"

/* A definition, with what calls would otherwise work out from it again and again. */
struct interned {
	uint16_t table;
	/*
	 * By the table: a category, an annotation, a work_arg, or whether a stage computes; -1 if
	 * it is none that is known.
	 */
	int16_t meaning;
	uint8_t direction, name_source; /* What an annotation's text means as one. */
	uint8_t kernel_source;
	uint8_t size; /* Of a build id. */
	union {
		char *text;
		struct code_mapping *mapping;
		struct frame *frame;
		struct stack *stack;
	};
	uint64_t full_name_id; /* That an event's name last came with; or 0. */
	struct kernel *kernel; /* That has this text as its full name; or NULL. */
	const char *constant;  /* NULL until it is asked for. */
	uint64_t *shape;       /* NULL if it is none. */
	struct graph *graph;   /* That this text describes; or NULL. */
};

enum work_arg {
	WORK_ARG_STREAM,
	WORK_ARG_KIND,
	WORK_ARG_GLOBAL_SIZE,
	WORK_ARG_BYTES,
	WORK_ARG_DIRECTION,
	WORK_ARG_IN_GRAPH,
};

/* A zeroed one is empty. */
struct interned_tables {
	VECTOR(struct interned) by_id; /* The writer counts the ids of all tables in one series. */
	size_t bytes;		       /* About what it all takes. */
};

void interned_tables_deinit(struct interned_tables *tables);
/*
 * Takes the content of an InternedData message, and moves the entries. Returns false if it is
 * malformed, or as soon as `bytes` is over the limit.
 */
bool interned_tables_add(struct interned_tables *tables, struct proto_span data, size_t max_bytes);

/* For one that is needed soon: those of stacks and kernels are too many to stay in the cache. */
static inline void interned_prefetch(const struct interned_tables *tables, uint64_t id)
{
	if (id - 1 < tables->by_id.count) {
		prefetch(&tables->by_id.items[id - 1].table);
		prefetch(&tables->by_id.items[id - 1].constant);
	}
}

/* NULL if it has not been defined. */
static inline struct interned *interned_find(const struct interned_tables *tables,
					     unsigned int table, uint64_t id)
{
	return id - 1 < tables->by_id.count && tables->by_id.items[id - 1].table == table
		       ? &tables->by_id.items[id - 1]
		       : NULL;
}
