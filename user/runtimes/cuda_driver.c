/* libcuda.so.1. Plain names that have a _v2 are the 32-bit forms, which nothing calls. */
#include "runtimes/shapes.h"

/* clang-format off */
#define COPY_2D		COPY_2D_AREA, [FIELD_SOURCE_TYPE] = AT32(1, 16), [FIELD_TARGET_TYPE] = AT32(1, 72)
#define COPY_3D		EXTENT_AT(1, 176), [FIELD_SOURCE_TYPE] = AT32(1, 32), [FIELD_TARGET_TYPE] = AT32(1, 120)
#define COPY_3D_PEER	EXTENT_AT(1, 176), PEER

static const struct row rows[] = {
	{ "cuLaunchKernel", CATEGORY_LAUNCH, { LAUNCH_WITH_SIZES } },
	{ "cuLaunchCooperativeKernel", CATEGORY_LAUNCH, { LAUNCH_WITH_SIZES } },
	{ "cuLaunchKernelEx", CATEGORY_LAUNCH, { LAUNCH_WITH_CONFIG } },
	{ "cuLaunchCooperativeKernelMultiDevice", CATEGORY_LAUNCH, { LAUNCH_ON_DEVICES } },
	{ "cuGraphLaunch", CATEGORY_LAUNCH, { LAUNCH_GRAPH } },
	{ "cuLaunch", CATEGORY_LAUNCH, { KERNEL(1) } },
	{ "cuLaunchGrid", CATEGORY_LAUNCH,
	  { KERNEL(1), [FIELD_GRID_X] = ARG32(2), [FIELD_GRID_Y] = ARG32(3), [FIELD_DIMENSIONS] = FIXED(2) } },
	{ "cuLaunchGridAsync", CATEGORY_LAUNCH,
	  { KERNEL(1), [FIELD_GRID_X] = ARG32(2), [FIELD_GRID_Y] = ARG32(3), [FIELD_DIMENSIONS] = FIXED(2), STREAM(4) } },
	{ "cuLaunchHostFunc", CATEGORY_OTHER, { STREAM(1) }, ROW_RUNS_CALLBACKS },
	{ "cuLaunchHostFunc_v2", CATEGORY_OTHER, { STREAM(1) }, ROW_RUNS_CALLBACKS },

	{ "cuModuleGetFunction", .fields = { NAME(3) }, .naming = NAMING_CREATE, .out = 1 },
	{ "cuLibraryGetKernel", .fields = { NAME(3) }, .naming = NAMING_CREATE, .out = 1 },
	{ "cuKernelGetFunction", .fields = { KERNEL(2) }, .naming = NAMING_ALIAS, .out = 1 },
	{ "cuModuleEnumerateFunctions", .fields = { HANDLES(1, 2) }, .naming = NAMING_FORGET },
	{ "cuLibraryEnumerateKernels", .fields = { HANDLES(1, 2) }, .naming = NAMING_FORGET },

	{ "cuMemcpy", CATEGORY_COPY, { BYTES(3) } },
	{ "cuMemcpyAsync", CATEGORY_COPY, { BYTES(3), STREAM(4) } },
	{ "cuMemcpyHtoD_v2", CATEGORY_COPY, { H_TO_D, BYTES(3) } },
	{ "cuMemcpyDtoH_v2", CATEGORY_COPY, { D_TO_H, BYTES(3) } },
	{ "cuMemcpyDtoD_v2", CATEGORY_COPY, { D_TO_D, BYTES(3) } },
	{ "cuMemcpyHtoDAsync_v2", CATEGORY_COPY, { H_TO_D, BYTES(3), STREAM(4) } },
	{ "cuMemcpyDtoHAsync_v2", CATEGORY_COPY, { D_TO_H, BYTES(3), STREAM(4) } },
	{ "cuMemcpyDtoDAsync_v2", CATEGORY_COPY, { D_TO_D, BYTES(3), STREAM(4) } },
	{ "cuMemcpyHtoA_v2", CATEGORY_COPY, { H_TO_D, BYTES(4) } },
	{ "cuMemcpyAtoH_v2", CATEGORY_COPY, { D_TO_H, BYTES(4) } },
	{ "cuMemcpyDtoA_v2", CATEGORY_COPY, { D_TO_D, BYTES(4) } },
	{ "cuMemcpyAtoD_v2", CATEGORY_COPY, { D_TO_D, BYTES(4) } },
	{ "cuMemcpyAtoA_v2", CATEGORY_COPY, { D_TO_D, BYTES(5) } },
	{ "cuMemcpyHtoAAsync_v2", CATEGORY_COPY, { H_TO_D, BYTES(4), STREAM(5) } },
	{ "cuMemcpyAtoHAsync_v2", CATEGORY_COPY, { D_TO_H, BYTES(4), STREAM(5) } },
	{ "cuMemcpyWithAttributesAsync", CATEGORY_COPY, { BYTES(3), STREAM(5) } },
	{ "cuMemcpy3DWithAttributesAsync", CATEGORY_COPY, { STREAM(3) } },
	{ "cuMemcpyPeer", CATEGORY_COPY, { PEER, BYTES(5) } },
	{ "cuMemcpyPeerAsync", CATEGORY_COPY, { PEER, BYTES(5), STREAM(6) } },
	{ "cuMemcpy2D_v2", CATEGORY_COPY, { COPY_2D } },
	{ "cuMemcpy2DUnaligned_v2", CATEGORY_COPY, { COPY_2D } },
	{ "cuMemcpy2DAsync_v2", CATEGORY_COPY, { COPY_2D, STREAM(2) } },
	{ "cuMemcpy3D_v2", CATEGORY_COPY, { COPY_3D } },
	{ "cuMemcpy3DAsync_v2", CATEGORY_COPY, { COPY_3D, STREAM(2) } },
	{ "cuMemcpy3DPeer", CATEGORY_COPY, { COPY_3D_PEER } },
	{ "cuMemcpy3DPeerAsync", CATEGORY_COPY, { COPY_3D_PEER, STREAM(2) } },
	{ "cuMemcpyBatchAsync", CATEGORY_COPY, { COUNT(4), STREAM(9) } },
	{ "cuMemcpyBatchAsync_v2", CATEGORY_COPY, { COUNT(4), STREAM(8) } },
	{ "cuMemcpy3DBatchAsync", CATEGORY_COPY, { COUNT(1), STREAM(5) } },
	{ "cuMemcpy3DBatchAsync_v2", CATEGORY_COPY, { COUNT(1), STREAM(4) } },
	{ "cuMemPrefetchAsync", CATEGORY_COPY, { BYTES(2), STREAM(4) } },
	{ "cuMemPrefetchAsync_v2", CATEGORY_COPY, { BYTES(2), STREAM(5) } },
	{ "cuMemPrefetchBatchAsync", CATEGORY_COPY, { COUNT(3), STREAM(8) } },
	{ "cuMemDiscardAndPrefetchBatchAsync", CATEGORY_COPY, { COUNT(3), STREAM(8) } },

	{ "cuMemsetD8_v2", CATEGORY_COPY, { FILL, BYTES(3) } },
	{ "cuMemsetD16_v2", CATEGORY_COPY, { FILL_OF(2), BYTES(3) } },
	{ "cuMemsetD32_v2", CATEGORY_COPY, { FILL_OF(4), BYTES(3) } },
	{ "cuMemsetD8Async", CATEGORY_COPY, { FILL, BYTES(3), STREAM(4) } },
	{ "cuMemsetD16Async", CATEGORY_COPY, { FILL_OF(2), BYTES(3), STREAM(4) } },
	{ "cuMemsetD32Async", CATEGORY_COPY, { FILL_OF(4), BYTES(3), STREAM(4) } },
	{ "cuMemsetD2D8_v2", CATEGORY_COPY, { FILL, AREA(4) } },
	{ "cuMemsetD2D16_v2", CATEGORY_COPY, { FILL_OF(2), AREA(4) } },
	{ "cuMemsetD2D32_v2", CATEGORY_COPY, { FILL_OF(4), AREA(4) } },
	{ "cuMemsetD2D8Async", CATEGORY_COPY, { FILL, AREA(4), STREAM(6) } },
	{ "cuMemsetD2D16Async", CATEGORY_COPY, { FILL_OF(2), AREA(4), STREAM(6) } },
	{ "cuMemsetD2D32Async", CATEGORY_COPY, { FILL_OF(4), AREA(4), STREAM(6) } },

	{ "cuMemAlloc_v2", CATEGORY_ALLOC, { BYTES(2) }, .out = 1 },
	{ "cuMemAllocManaged", CATEGORY_ALLOC, { BYTES(2) }, .out = 1 },
	{ "cuMemAllocHost_v2", CATEGORY_ALLOC, { BYTES(2) }, .out = 1 },
	{ "cuMemHostAlloc", CATEGORY_ALLOC, { BYTES(2) }, .out = 1 },
	{ "cuMemAllocPitch_v2", CATEGORY_ALLOC, { AREA(3) }, .out = 1 },
	{ "cuMemAllocAsync", CATEGORY_ALLOC, { BYTES(2), STREAM(3) }, .out = 1 },
	{ "cuMemAllocFromPoolAsync", CATEGORY_ALLOC, { BYTES(2), STREAM(4) }, .out = 1 },
	{ "cuMemCreate", CATEGORY_ALLOC, { BYTES(2) }, .out = 1 },
	{ "cuArrayCreate_v2", CATEGORY_ALLOC, .out = 1 },
	{ "cuArray3DCreate_v2", CATEGORY_ALLOC, .out = 1 },
	{ "cuMipmappedArrayCreate", CATEGORY_ALLOC, .out = 1 },

	{ "cuMemFree_v2", CATEGORY_FREE, { ADDRESS(1) } },
	{ "cuMemFreeHost", CATEGORY_FREE, { ADDRESS(1) } },
	{ "cuMemFreeAsync", CATEGORY_FREE, { ADDRESS(1), STREAM(2) } },
	{ "cuMemRelease", CATEGORY_FREE, { ADDRESS(1) } },
	{ "cuArrayDestroy", CATEGORY_FREE, { ADDRESS(1) } },
	{ "cuMipmappedArrayDestroy", CATEGORY_FREE, { ADDRESS(1) } },

	{ "cuStreamSynchronize", CATEGORY_SYNC, { STREAM(1) } },
	{ "cuEventSynchronize", CATEGORY_SYNC, { EVENT(1) } },
	{ "cuCtxSynchronize", CATEGORY_SYNC },
	{ "cuCtxSynchronize_v2", CATEGORY_SYNC },
	/* These make the device wait, not the thread. */
	{ "cuStreamWaitEvent", CATEGORY_OTHER, { STREAM(1), EVENT(2) } },
	{ "cuStreamWaitValue32_v2", CATEGORY_OTHER, { STREAM(1), ADDRESS(2) } },
	{ "cuStreamWaitValue64_v2", CATEGORY_OTHER, { STREAM(1), ADDRESS(2) } },
};
/* clang-format on */

const struct runtime cuda_driver = {
	API_CUDA, "CUDA driver", 1, { "_ptsz", "_ptds" }, rows, ARRAY_SIZE(rows),
};
