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

/* cudaMemcpy3DParms and hipMemcpy3DParms */
#define COPY_3D_PARMS \
	EXTENT_AT(1, 128), [FIELD_COPY_KIND] = AT32(1, 152), \
	[FIELD_SOURCE_ARRAY] = AT(1, 0), [FIELD_TARGET_ARRAY] = AT(1, 64)
/* CUDA_MEMCPY2D and hip_Memcpy2D */
#define COPY_2D_AREA		[FIELD_BYTES] = AT(1, 112), [FIELD_ROWS] = AT(1, 120)

/* (function, dim3 grid, dim3 block, arguments, shared bytes, stream) */
#define LAUNCH_WITH_DIM3 \
	KERNEL(1), \
	[FIELD_GRID_X] = ARG32(2), [FIELD_GRID_Y] = ARG_HIGH32(2), [FIELD_GRID_Z] = ARG32(3), \
	[FIELD_BLOCK_X] = ARG32(4), [FIELD_BLOCK_Y] = ARG_HIGH32(4), [FIELD_BLOCK_Z] = ARG32(5), \
	[FIELD_SHARED_BYTES] = ARG32(7), STREAM(8)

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

#define LAUNCH_GRAPH		[FIELD_GRAPH] = ARG(1), STREAM(2)
/* clang-format on */
