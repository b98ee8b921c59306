/*
 * One row describes one function: what kind of call it is, and where each field comes from.
 * Tracing one more function takes one more row.
 */
#pragma once

#include "base/memory.h"
#include "bpf/calls.h"
#include "event/event.h"

enum field {
	FIELD_KERNEL,
	FIELD_GRID_X,
	FIELD_GRID_Y,
	FIELD_GRID_Z,
	FIELD_BLOCK_X,
	FIELD_BLOCK_Y,
	FIELD_BLOCK_Z,
	FIELD_DIMENSIONS, /* How many of x, y and z count. Three if absent. */
	FIELD_SHARED_BYTES,
	FIELD_STREAM,
	/* The size in bytes is the product of those of these three that the row has. */
	FIELD_BYTES,
	FIELD_ROWS,
	FIELD_PLANES,
	/* If either is not null, the width counts elements of a size that is not known. */
	FIELD_SOURCE_ARRAY,
	FIELD_TARGET_ARRAY,
	FIELD_DIRECTION,   /* enum direction */
	FIELD_COPY_KIND,   /* cudaMemcpyKind */
	FIELD_SOURCE_TYPE, /* CUmemorytype */
	FIELD_TARGET_TYPE,
	FIELD_ADDRESS,
	FIELD_EVENT,
	FIELD_GRAPH,
	FIELD_COUNT,
	FIELD_BLOCKING,
	FIELD_NAME,    /* A string, which the probe copies. */
	FIELD_HANDLES, /* An array of FIELD_COUNT handles, which the probe copies. */
	FIELD_QUERY,
	FIELD_KINDS,
};

enum source_kind {
	SOURCE_NONE,
	SOURCE_WORD,
	SOURCE_LOW_HALF,
	SOURCE_HIGH_HALF,
	SOURCE_MEMORY_64,
	SOURCE_MEMORY_32,
	SOURCE_CONSTANT,
};

struct source {
	uint8_t kind;
	uint8_t slot;
	uint16_t offset; /* Or the constant. */
};

/* clang-format off */
/* Positions count integer argument words from 1. A dim3 by value takes two. */
#define ARG(position)		{ SOURCE_WORD, (position) - 1 }
#define ARG32(position)		{ SOURCE_LOW_HALF, (position) - 1 }
#define ARG_HIGH32(position)	{ SOURCE_HIGH_HALF, (position) - 1 }
#define AT(position, offset)	{ SOURCE_MEMORY_64, (position) - 1, offset }
#define AT32(position, offset)	{ SOURCE_MEMORY_32, (position) - 1, offset }
#define FIXED(value)		{ SOURCE_CONSTANT, 0, value }
/* A word, counted from 0, of the large structures that are passed by value on the stack. */
#define BY_VALUE(word)		{ SOURCE_WORD, REGISTER_WORDS + (word) }
/* clang-format on */

enum row_flag {
	/* It may run the application's callbacks, and an exception would die at a return probe. */
	ROW_RUNS_CALLBACKS = 1 << 0,
	/* FIELD_KERNEL may be the address of a symbol that is named like the kernel. */
	ROW_HOST_STUB = 1 << 1,
	/* The grid counts work-items and not blocks. */
	ROW_GLOBAL_SIZE = 1 << 2,
	/*
	 * It returns an object, and its status goes to `out`. Otherwise it is the other way round.
	 */
	ROW_RETURNS_OBJECT = 1 << 3,
	ROW_RETURNS_NOTHING = 1 << 4,
};

/* What a row teaches about kernel handles. Such a row makes no slice. */
enum naming {
	NAMING_NONE,
	NAMING_REGISTER, /* FIELD_KERNEL is called FIELD_NAME. */
	NAMING_CREATE,	 /* The new object is called FIELD_NAME. */
	NAMING_ALIAS,	 /* The new object is called like FIELD_KERNEL. */
	NAMING_QUERY,	 /* Like NAMING_REGISTER, once it has answered a query for the name. */
	NAMING_FORGET,	 /* FIELD_HANDLES are new, and their names unknown. */
};

struct row {
	const char *function;
	enum category category;
	struct source fields[FIELD_KINDS];
	unsigned int flags;
	enum naming naming;
	uint8_t out;	    /* The position of a pointer to a second result, or 0. */
	const char *symbol; /* If it is not the function's name. */
};

/* What a call is asked for when it is the lower layer of another. Its constants come with that. */
static inline enum field row_layer_field(const struct row *row)
{
	return row->category == CATEGORY_LAUNCH ? FIELD_KERNEL : FIELD_STREAM;
}

enum api { API_CUDA, API_HIP, API_OPENCL, API_COUNT };
enum { ALL_APIS = (1 << API_COUNT) - 1 };

struct runtime {
	enum api api;
	const char *title;
	uint8_t layer;
	/* Any row may also exist with these endings, where stream 0 is the thread's own. */
	const char *per_thread_suffixes[2];
	const struct row *rows;
	size_t row_count;
};

extern const struct runtime cuda_runtime, cuda_driver, hip_runtime, opencl_runtime;
