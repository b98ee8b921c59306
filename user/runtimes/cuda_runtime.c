/* libcudart, shared or linked in. */
#include "runtimes/shapes.h"

/* clang-format off */
#define COPY_3D_PEER \
	EXTENT_AT(1, 144), PEER, [FIELD_SOURCE_ARRAY] = AT(1, 0), [FIELD_TARGET_ARRAY] = AT(1, 72)

static const struct row rows[] = {
	/* CUDA 13's <<<>>> calls __cudaLaunchKernel, which only jumps here. */
	{ "cudaLaunchKernel", CATEGORY_LAUNCH, { LAUNCH_WITH_DIM3 }, ROW_HOST_STUB },
	{ "cudaLaunchCooperativeKernel", CATEGORY_LAUNCH, { LAUNCH_WITH_DIM3 }, ROW_HOST_STUB },
	{ "cudaLaunchKernelExC", CATEGORY_LAUNCH, { LAUNCH_WITH_CONFIG }, ROW_HOST_STUB },
	{ "cudaLaunchCooperativeKernelMultiDevice", CATEGORY_LAUNCH, { LAUNCH_ON_DEVICES }, ROW_HOST_STUB },
	{ "cudaGraphLaunch", CATEGORY_LAUNCH, { LAUNCH_GRAPH } },
	{ "cudaLaunchHostFunc", CATEGORY_OTHER, { STREAM(1) }, ROW_RUNS_CALLBACKS },
	{ "cudaLaunchHostFunc_v2", CATEGORY_OTHER, { STREAM(1) }, ROW_RUNS_CALLBACKS },

	{ "__cudaRegisterFunction", .fields = { KERNEL(2), NAME(4) }, .naming = NAMING_REGISTER },
	{ "__cudaGetKernel", .fields = { KERNEL(2) }, .flags = ROW_HOST_STUB, .naming = NAMING_ALIAS, .out = 1 },
	{ "cudaGetKernel", .fields = { KERNEL(2) }, .flags = ROW_HOST_STUB, .naming = NAMING_ALIAS, .out = 1 },
	{ "cudaGetFuncBySymbol", .fields = { KERNEL(2) }, .flags = ROW_HOST_STUB, .naming = NAMING_ALIAS, .out = 1 },
	{ "cudaLibraryGetKernel", .fields = { OBJECT(2), NAME(3) }, .naming = NAMING_CREATE, .out = 1 },
	{ "cudaLibraryEnumerateKernels", .fields = { HANDLES(1, 2) }, .naming = NAMING_FORGET },
	{ "cudaLibraryUnload", .fields = { OBJECT(1) }, RELEASES },
	{ "__cudaUnregisterFatBinary", RELEASES },

	{ "cudaMemcpy", CATEGORY_COPY, { BYTES(3), KIND(4) } },
	{ "cudaMemcpyAsync", CATEGORY_COPY, { BYTES(3), KIND(4), STREAM(5) } },
	{ "cudaMemcpyWithAttributesAsync", CATEGORY_COPY, { BYTES(3), STREAM(5) } },
	{ "cudaMemcpy3DWithAttributesAsync", CATEGORY_COPY, { STREAM(3) } },
	{ "cudaMemcpyPeer", CATEGORY_COPY, { PEER, BYTES(5) } },
	{ "cudaMemcpyPeerAsync", CATEGORY_COPY, { PEER, BYTES(5), STREAM(6) } },
	{ "cudaMemcpyToSymbol", CATEGORY_COPY, { BYTES(3), KIND(5) } },
	{ "cudaMemcpyFromSymbol", CATEGORY_COPY, { BYTES(3), KIND(5) } },
	{ "cudaMemcpyToSymbolAsync", CATEGORY_COPY, { BYTES(3), KIND(5), STREAM(6) } },
	{ "cudaMemcpyFromSymbolAsync", CATEGORY_COPY, { BYTES(3), KIND(5), STREAM(6) } },
	{ "cudaMemcpyToArray", CATEGORY_COPY, { BYTES(5), KIND(6) } },
	{ "cudaMemcpyFromArray", CATEGORY_COPY, { BYTES(5), KIND(6) } },
	{ "cudaMemcpyArrayToArray", CATEGORY_COPY, { BYTES(7), KIND(8) } },
	{ "cudaMemcpyToArrayAsync", CATEGORY_COPY, { BYTES(5), KIND(6), STREAM(7) } },
	{ "cudaMemcpyFromArrayAsync", CATEGORY_COPY, { BYTES(5), KIND(6), STREAM(7) } },
	{ "cudaMemcpy2D", CATEGORY_COPY, { AREA(5), KIND(7) } },
	{ "cudaMemcpy2DAsync", CATEGORY_COPY, { AREA(5), KIND(7), STREAM(8) } },
	{ "cudaMemcpy2DToArray", CATEGORY_COPY, { AREA(6), KIND(8) } },
	{ "cudaMemcpy2DFromArray", CATEGORY_COPY, { AREA(6), KIND(8) } },
	{ "cudaMemcpy2DArrayToArray", CATEGORY_COPY, { AREA(7), KIND(9) } },
	{ "cudaMemcpy2DToArrayAsync", CATEGORY_COPY, { AREA(6), KIND(8), STREAM(9) } },
	{ "cudaMemcpy2DFromArrayAsync", CATEGORY_COPY, { AREA(6), KIND(8), STREAM(9) } },
	{ "cudaMemcpy3D", CATEGORY_COPY, { COPY_3D_PARMS } },
	{ "cudaMemcpy3DAsync", CATEGORY_COPY, { COPY_3D_PARMS, STREAM(2) } },
	{ "cudaMemcpy3DPeer", CATEGORY_COPY, { COPY_3D_PEER } },
	{ "cudaMemcpy3DPeerAsync", CATEGORY_COPY, { COPY_3D_PEER, STREAM(2) } },
	/* CUDA 13 moved the stream of these three and kept their names. The driver's call has it. */
	{ "cudaMemcpyBatchAsync", CATEGORY_COPY, { COUNT(4) } },
	{ "cudaMemcpy3DBatchAsync", CATEGORY_COPY, { COUNT(1) } },
	{ "cudaMemPrefetchAsync", CATEGORY_COPY, { BYTES(2) } },
	{ "cudaMemPrefetchAsync_v2", CATEGORY_COPY, { BYTES(2), STREAM(5) } },
	{ "cudaMemPrefetchBatchAsync", CATEGORY_COPY, { COUNT(3), STREAM(8) } },
	{ "cudaMemDiscardAndPrefetchBatchAsync", CATEGORY_COPY, { COUNT(3), STREAM(8) } },

	{ "cudaMemset", CATEGORY_COPY, { FILL, BYTES(3) } },
	{ "cudaMemsetAsync", CATEGORY_COPY, { FILL, BYTES(3), STREAM(4) } },
	{ "cudaMemset2D", CATEGORY_COPY, { FILL, AREA(4) } },
	{ "cudaMemset2DAsync", CATEGORY_COPY, { FILL, AREA(4), STREAM(6) } },
	{ "cudaMemset3D", CATEGORY_COPY, { MEMSET_3D } },
	{ "cudaMemset3DAsync", CATEGORY_COPY, { MEMSET_3D_ASYNC } },

	{ "cudaMalloc", CATEGORY_ALLOC, { BYTES(2) }, .out = 1 },
	{ "cudaMallocManaged", CATEGORY_ALLOC, { BYTES(2) }, ROW_MANAGED_MEMORY, .out = 1 },
	{ "cudaMallocHost", CATEGORY_ALLOC, { BYTES(2) }, ROW_HOST_MEMORY, .out = 1 },
	{ "cudaHostAlloc", CATEGORY_ALLOC, { BYTES(2) }, ROW_HOST_MEMORY, .out = 1 },
	{ "cudaMallocPitch", CATEGORY_ALLOC, { AREA(3) }, .out = 1 },
	{ "cudaMalloc3D", CATEGORY_ALLOC, { MALLOC_3D }, .out = 1 },
	{ "cudaMallocAsync", CATEGORY_ALLOC, { BYTES(2), STREAM(3) }, .out = 1 },
	{ "cudaMallocFromPoolAsync", CATEGORY_ALLOC, { BYTES(2), STREAM(4) }, .out = 1 },
	{ "cudaMallocArray", CATEGORY_ALLOC, .out = 1 },
	{ "cudaMalloc3DArray", CATEGORY_ALLOC, .out = 1 },
	{ "cudaMallocMipmappedArray", CATEGORY_ALLOC, .out = 1 },

	{ "cudaFree", CATEGORY_FREE, { ADDRESS(1) } },
	{ "cudaFreeHost", CATEGORY_FREE, { ADDRESS(1) } },
	{ "cudaFreeAsync", CATEGORY_FREE, { ADDRESS(1), STREAM(2) } },
	{ "cudaFreeArray", CATEGORY_FREE, { ADDRESS(1) } },
	{ "cudaFreeMipmappedArray", CATEGORY_FREE, { ADDRESS(1) } },

	{ "cudaDeviceSynchronize", CATEGORY_SYNC },
	{ "cudaThreadSynchronize", CATEGORY_SYNC },
	{ "cudaExecutionCtxSynchronize", CATEGORY_SYNC },
	{ "cudaStreamSynchronize", CATEGORY_SYNC, { STREAM(1) } },
	{ "cudaEventSynchronize", CATEGORY_SYNC, { EVENT(1) } },
	{ "cudaStreamWaitEvent", CATEGORY_OTHER, { STREAM(1), EVENT(2) }, .effect = EFFECT_WAIT_EVENT },

	/* Streams, captures and graphs are followed in the driver, whose handles these share. */
	{ "cudaSetDevice", .fields = { ORDINAL(1) }, SILENT(SET_DEVICE) },
	{ "cudaDeviceReset", SILENT(RESET_DEVICE) },
};
/* clang-format on */

const struct runtime cuda_runtime = {
	API_CUDA,	  "CUDA runtime",	0, { "_ptsz", "_ptds" }, rows,
	ARRAY_SIZE(rows), RESULTS_CUDA_RUNTIME,
};
