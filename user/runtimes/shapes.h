/* Argument lists that several functions share. */
#pragma once

#include "runtimes/row.h"

/* clang-format off */
#define STREAM(position)	[FIELD_STREAM] = ARG(position)
#define BYTES(position)		[FIELD_BYTES] = ARG(position)
#define AREA(position)		BYTES(position), [FIELD_ROWS] = ARG((position) + 1)
#define KIND(position)		[FIELD_COPY_KIND] = ARG32(position)
#define ADDRESS(position)	[FIELD_ADDRESS] = ARG(position)
#define EVENT(position)		[FIELD_EVENT] = ARG(position)
#define KERNEL(position)	[FIELD_KERNEL] = ARG(position)
#define NAME(position)		[FIELD_NAME] = ARG(position)
#define COUNT(position)		[FIELD_COUNT] = ARG(position)
#define COUNT32(position)	[FIELD_COUNT] = ARG32(position)
#define GRAPH(position)		[FIELD_GRAPH] = ARG(position)
#define OBJECT(position)	[FIELD_OBJECT] = ARG(position)
#define ORDINAL(position)	[FIELD_ORDINAL] = ARG32(position)
#define COMMUNICATOR(position)	[FIELD_COMMUNICATOR] = ARG(position)
#define REDUCTION(position)	[FIELD_REDUCTION] = ARG32(position)
#define ROOT(position)		[FIELD_ROOT] = ARG32(position)
#define PEER_RANK(position)	[FIELD_PEER] = ARG32(position)
#define RANK(position)		[FIELD_RANK] = ARG32(position)
#define RANKS(position)		[FIELD_RANKS] = ARG32(position)
#define HANDLES(array, count)	[FIELD_HANDLES] = ARG(array), COUNT32(count)

#define H_TO_D			[FIELD_DIRECTION] = FIXED(DIRECTION_HOST_TO_DEVICE)
#define D_TO_H			[FIELD_DIRECTION] = FIXED(DIRECTION_DEVICE_TO_HOST)
#define D_TO_D			[FIELD_DIRECTION] = FIXED(DIRECTION_DEVICE_TO_DEVICE)
#define PEER			[FIELD_DIRECTION] = FIXED(DIRECTION_PEER)
#define FILL			[FIELD_DIRECTION] = FIXED(DIRECTION_FILL)
#define FILL_OF(element_bytes)	FILL, [FIELD_PLANES] = FIXED(element_bytes)

#define EXTENT_BY_VALUE(word) \
	[FIELD_BYTES] = BY_VALUE(word), [FIELD_ROWS] = BY_VALUE((word) + 1), \
	[FIELD_PLANES] = BY_VALUE((word) + 2)
#define EXTENT_AT(position, offset) \
	[FIELD_BYTES] = AT(position, offset), [FIELD_ROWS] = AT(position, (offset) + 8), \
	[FIELD_PLANES] = AT(position, (offset) + 16)

/* (pitched pointer, value, extent, stream), (pitched pointer's address, extent) */
#define MEMSET_3D		FILL, BY_CPU(EXTENT_BY_VALUE(4), EXTENT_AT(3, 0))
#define MEMSET_3D_ASYNC		MEMSET_3D, STREAM(BY_CPU(2, 4))
#define MALLOC_3D		BY_CPU(EXTENT_BY_VALUE(0), EXTENT_AT(2, 0))
/* (handle's address, size, properties) */
#define MEM_CREATE		BYTES(2), [FIELD_LOCATION_TYPE] = AT32(3, 8), [FIELD_ORDINAL] = AT32(3, 12)

/* cudaMemcpy3DParms and hipMemcpy3DParms */
#define COPY_3D_PARMS \
	EXTENT_AT(1, 128), [FIELD_COPY_KIND] = AT32(1, 152), \
	[FIELD_SOURCE_ARRAY] = AT(1, 0), [FIELD_TARGET_ARRAY] = AT(1, 64)
/* CUDA_MEMCPY2D and hip_Memcpy2D */
#define COPY_2D_AREA		[FIELD_BYTES] = AT(1, 112), [FIELD_ROWS] = AT(1, 120)

/* Two structures of three 32-bit sizes. */
#define GEOMETRY_BY_VALUE(position) \
	[FIELD_GRID_X] = ARG32(position), [FIELD_GRID_Y] = ARG_HIGH32(position), \
	[FIELD_GRID_Z] = ARG32((position) + 1), [FIELD_BLOCK_X] = ARG32((position) + 2), \
	[FIELD_BLOCK_Y] = ARG_HIGH32((position) + 2), [FIELD_BLOCK_Z] = ARG32((position) + 3)

/* (function, dim3 grid, dim3 block, arguments, shared bytes, stream) */
#define LAUNCH_WITH_DIM3	KERNEL(1), GEOMETRY_BY_VALUE(2), [FIELD_SHARED_BYTES] = ARG32(7), STREAM(8)

/* (function, grid x, y, z, block x, y, z, shared bytes, stream) */
#define LAUNCH_WITH_SIZES \
	KERNEL(1), \
	[FIELD_GRID_X] = ARG32(2), [FIELD_GRID_Y] = ARG32(3), [FIELD_GRID_Z] = ARG32(4), \
	[FIELD_BLOCK_X] = ARG32(5), [FIELD_BLOCK_Y] = ARG32(6), [FIELD_BLOCK_Z] = ARG32(7), \
	[FIELD_SHARED_BYTES] = ARG32(8), STREAM(9)

#define GEOMETRY_AT(offset) \
	[FIELD_GRID_X] = AT32(1, offset), [FIELD_GRID_Y] = AT32(1, (offset) + 4), \
	[FIELD_GRID_Z] = AT32(1, (offset) + 8), [FIELD_BLOCK_X] = AT32(1, (offset) + 12), \
	[FIELD_BLOCK_Y] = AT32(1, (offset) + 16), [FIELD_BLOCK_Z] = AT32(1, (offset) + 20)

/* (configuration, function) */
#define LAUNCH_WITH_CONFIG \
	KERNEL(2), GEOMETRY_AT(0), [FIELD_SHARED_BYTES] = AT32(1, 24), [FIELD_STREAM] = AT(1, 32)

/* (one entry per device, devices). The entries must agree on the kernel and its geometry. */
#define LAUNCH_ON_DEVICES	[FIELD_KERNEL] = AT(1, 0), GEOMETRY_AT(8), COUNT32(2)

#define LAUNCH_GRAPH		GRAPH(1), STREAM(2)

/* A collective's communicator and stream, and the flags of a row that makes a communicator. */
#define ON(position)		COMMUNICATOR(position), STREAM((position) + 1)
#define CREATES			ROW_HOLDS_WORK, .effect = EFFECT_CREATE_COMMUNICATOR

/* The ends of rows that are there for their effect alone. */
#define RELEASES		.flags = ROW_ENTRY_ONLY, .naming = NAMING_RELEASE
#define SILENT(what)		.flags = ROW_SILENT, .effect = EFFECT_##what
#define SILENT_AT_ENTRY(what)	.flags = ROW_SILENT | ROW_ENTRY_ONLY, .effect = EFFECT_##what
/* clang-format on */
