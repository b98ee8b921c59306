/*
 * One row describes one function: what kind of call it is, and where each field comes from.
 * Tracing one more function takes one more row.
 */
#pragma once

#include "base/memory.h"
#include "bpf/calls.h"
#include "event/event.h"
#include "runtimes/results.h"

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
	/* A string, which the probe copies. Its address may be read from a structure. */
	FIELD_NAME,
	FIELD_HANDLES, /* An array of FIELD_COUNT handles, which the probe copies. */
	FIELD_QUERY,
	FIELD_NAME_TYPE,     /* nvtxMessageType_t */
	FIELD_ORDINAL,	     /* A device, as the program numbers them. */
	FIELD_LOCATION_TYPE, /* CUmemLocationType, which says whether FIELD_ORDINAL is one. */
	FIELD_OBJECT,	     /* What the row's effect is about, where no other field fits. */
	/* A collective's FIELD_COUNT is in elements of one of these two. */
	FIELD_NCCL_TYPE,
	FIELD_HCCL_TYPE,
	FIELD_REDUCTION,
	FIELD_COMMUNICATOR,
	FIELD_ROOT,
	FIELD_PEER,
	FIELD_RANK,
	FIELD_RANKS,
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
/*
 * A structure of more than 16 bytes that is passed by value lies on the stack on x86-64, where it
 * takes no position. On arm64 it takes one, which holds its address.
 */
#ifdef __aarch64__
#define BY_CPU(on_x86_64, on_arm64)	on_arm64
#else
#define BY_CPU(on_x86_64, on_arm64)	on_x86_64
#endif
/* A word, counted from 0, of those on the stack of x86-64. */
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
	ROW_SILENT = 1 << 5,	 /* It is probed for its effect alone, and makes no slice. */
	ROW_ENTRY_ONLY = 1 << 6, /* Its effect or naming needs no result. */
	ROW_HOLDS_WORK = 1 << 7, /* Calls inside it are its children, whatever their category. */
	ROW_OUT_32 = 1 << 8,	 /* `out` points to 32 bits. */
	/* What it allocates is not, or not only, on the device. */
	ROW_HOST_MEMORY = 1 << 9,
	ROW_MANAGED_MEMORY = 1 << 10,
	ROW_RECORDED =
		1 << 11,       /* It always goes into a command buffer, and runs only from there. */
	ROW_ON_LIST = 1 << 12, /* Its stream is a command list, which may run it or record it. */
	ROW_SUBMITS = 1 << 13, /* A launch of command buffers, and so of no one kernel. */
	ROW_FLAT_IS_ZERO = 1 << 14,   /* FIELD_PLANES is 0 for one plane. */
	ROW_POINT_TO_POINT = 1 << 15, /* Not every rank takes part. FIELD_PEER says so too. */
	ROW_NO_OBJECT = 1 << 16,      /* FIELD_KERNEL is not the handle of one kernel's object. */
};

/* What a row teaches about kernel handles. Such a row makes no slice. */
enum naming {
	NAMING_NONE,
	NAMING_REGISTER, /* FIELD_KERNEL is called FIELD_NAME. */
	NAMING_CREATE,	 /* The new object is called FIELD_NAME. */
	NAMING_ALIAS,	 /* The new object is called like FIELD_KERNEL. */
	NAMING_QUERY,	 /* Like NAMING_REGISTER, once it has answered a query for the name. */
	NAMING_FORGET,	 /* FIELD_HANDLES are new, and their names unknown. */
	NAMING_RELEASE,	 /* FIELD_KERNEL, or without it any handle, may be freed. */
};

/* What a row changes for later calls; see user/tracking/. "The new" one comes through `out`. */
enum effect {
	EFFECT_NONE,

	EFFECT_SET_DEVICE,   /* FIELD_ORDINAL is the thread's. */
	EFFECT_SET_CONTEXT,  /* FIELD_OBJECT is the thread's. */
	EFFECT_PUSH_CONTEXT, /* The same, until the next pop. */
	EFFECT_POP_CONTEXT,
	EFFECT_FIND_CONTEXT,   /* The new context is on FIELD_ORDINAL. */
	EFFECT_CREATE_CONTEXT, /* The same, and it is pushed. */
	EFFECT_CREATE_STREAM,  /* The new stream is on the thread's device. */

	EFFECT_BEGIN_CAPTURE, /* On FIELD_STREAM; into FIELD_GRAPH, if it has that. */
	EFFECT_END_CAPTURE,   /* On FIELD_STREAM, giving the new graph. */
	EFFECT_RECORD_EVENT,  /* FIELD_EVENT on FIELD_STREAM. */
	EFFECT_WAIT_EVENT,    /* FIELD_STREAM joins the capture that FIELD_EVENT is in. */
	EFFECT_COPY_GRAPH,    /* The new graph, or else FIELD_OBJECT, is like FIELD_GRAPH. */
	EFFECT_EDIT_GRAPH,    /* The new graph, or else FIELD_GRAPH, has unknown contents. */
	EFFECT_DESTROY_GRAPH, /* FIELD_GRAPH */
	EFFECT_CREATE_LIST,   /* The new list records. A launch with FIELD_HANDLES replays lists. */
	EFFECT_CREATE_IMMEDIATE_LIST,
	EFFECT_RESET_LIST,   /* FIELD_STREAM */
	EFFECT_DESTROY_LIST, /* FIELD_STREAM */

	/* The new one, or else FIELD_HANDLES by rank. FIELD_RANK and FIELD_RANKS may be there. */
	EFFECT_CREATE_COMMUNICATOR,
	EFFECT_DESTROY_COMMUNICATOR,
	EFFECT_TELL_RANK, /* That of FIELD_COMMUNICATOR comes through `out`. */
	EFFECT_TELL_RANKS,

	EFFECT_RETAIN_MEMORY, /* FIELD_ADDRESS takes one more free. */
	EFFECT_MAP_MEMORY,   /* FIELD_OBJECT lives while it is at FIELD_ADDRESS, for FIELD_BYTES. */
	EFFECT_UNMAP_MEMORY, /* All that is mapped from FIELD_ADDRESS on, for FIELD_BYTES. */
	EFFECT_RESET_DEVICE, /* All memory of FIELD_ORDINAL, or of the thread's device, is freed. */
	EFFECT_SET_BLOCK,    /* For launches of FIELD_KERNEL that have no FIELD_BLOCK_X. */

	/* These have CATEGORY_RANGE and ROW_SILENT, and their text in FIELD_NAME. */
	EFFECT_RANGE_PUSH,
	EFFECT_RANGE_POP,
	/* It nests by FIELD_OBJECT. Without that, it has ROW_RETURNS_OBJECT and returns an id. */
	EFFECT_RANGE_START,
	EFFECT_RANGE_STOP, /* The latest of FIELD_OBJECT, which may be that id. */
	EFFECT_MARK,
};

struct row {
	const char *function;
	enum category category;
	struct source fields[FIELD_KINDS];
	unsigned int flags;
	enum naming naming;
	enum effect effect;
	uint8_t out;	       /* The position of a pointer to a second result, or 0. */
	const char *symbol;    /* If it is not the function's name. */
	const char *operation; /* Of a collective. */
};

static inline bool row_has(const struct row *row, enum field field)
{
	return row->fields[field].kind != SOURCE_NONE;
}

static inline bool row_is_silent(const struct row *row)
{
	return row->naming || row->flags & ROW_SILENT;
}

static inline bool row_replays_lists(const struct row *row)
{
	return row->category == CATEGORY_LAUNCH && !row_is_silent(row) &&
	       row_has(row, FIELD_HANDLES);
}

/* As opposed to a graph, command lists or a command buffer. */
static inline bool row_launches_kernel(const struct row *row)
{
	bool submits = row_has(row, FIELD_GRAPH) || row_has(row, FIELD_HANDLES) ||
		       row->flags & ROW_SUBMITS;
	return row->category == CATEGORY_LAUNCH && !row_is_silent(row) && !submits;
}

/* What a call is asked for when it is the lower layer of another. Its constants come with that. */
static inline enum field row_layer_field(const struct row *row)
{
	return row->category == CATEGORY_LAUNCH ? FIELD_KERNEL : FIELD_STREAM;
}

enum api {
	API_CUDA,
	API_HIP,
	API_OPENCL,
	API_LEVEL_ZERO,
	API_VULKAN,
	API_ASCEND,
	API_NCCL,
	API_HCCL,
	API_ROCTX,
	API_NVTX,
	API_COUNT,
};
enum { ALL_APIS = (1 << API_COUNT) - 1, MAX_COPY_KINDS = 16 };

struct runtime {
	enum api api;
	const char *title;
	uint8_t layer;
	/* Any row may also exist with these endings, where stream 0 is the thread's own. */
	const char *per_thread_suffixes[2];
	const struct row *rows;
	size_t row_count;
	enum result_codes results;
	/* A local symbol of such a name is a copy from a header, of which others were inlined. */
	bool needs_exports;
	/* Each symbol that this accepts is probed with `operator_row`. One runtime may have them.
	 */
	bool (*is_operator)(const char *symbol);
	const struct row *operator_row;
	const uint8_t *copy_kinds; /* MAX_COPY_KINDS of enum direction, if they are not CUDA's. */
};

extern const struct runtime cuda_runtime, cuda_driver, hip_runtime, opencl_runtime,
	level_zero_runtime, vulkan_runtime, ascend_runtime, ascend_driver, nccl_runtime,
	hccl_runtime, roctx_runtime, nvtx_runtime;
