/* libOpenCL, the loader in front of every vendor's driver. A queue is recorded as the stream. */
#include "runtimes/shapes.h"

/* clang-format off */
#define QUEUE			STREAM(1)
#define BLOCKING(position)	[FIELD_BLOCKING] = ARG32(position)
#define ND_RANGE \
	QUEUE, KERNEL(2), [FIELD_DIMENSIONS] = ARG32(3), \
	[FIELD_GRID_X] = AT(5, 0), [FIELD_GRID_Y] = AT(5, 8), [FIELD_GRID_Z] = AT(5, 16), \
	[FIELD_BLOCK_X] = AT(6, 0), [FIELD_BLOCK_Y] = AT(6, 8), [FIELD_BLOCK_Z] = AT(6, 16)

static const struct row rows[] = {
	{ "clEnqueueNDRangeKernel", CATEGORY_LAUNCH, { ND_RANGE }, ROW_GLOBAL_SIZE },
	{ "clEnqueueTask", CATEGORY_LAUNCH,
	  { QUEUE, KERNEL(2), [FIELD_DIMENSIONS] = FIXED(1), [FIELD_GRID_X] = FIXED(1), [FIELD_BLOCK_X] = FIXED(1) } },
	{ "clEnqueueNativeKernel", CATEGORY_LAUNCH, { QUEUE }, ROW_RUNS_CALLBACKS },

	{ "clCreateKernel", .fields = { NAME(2) }, .flags = ROW_RETURNS_OBJECT, .naming = NAMING_CREATE },
	{ "clCloneKernel", .fields = { KERNEL(1) }, .flags = ROW_RETURNS_OBJECT, .naming = NAMING_ALIAS },
	{ "clCreateKernelsInProgram", .fields = { HANDLES(3, 2) }, .naming = NAMING_FORGET },
	{ "clGetKernelInfo", .fields = { KERNEL(1), [FIELD_QUERY] = ARG32(2), NAME(4) }, .naming = NAMING_QUERY },
	{ "clReleaseKernel", .fields = { KERNEL(1) }, RELEASES },

	{ "clBuildProgram", CATEGORY_OTHER, .flags = ROW_RUNS_CALLBACKS },
	{ "clCompileProgram", CATEGORY_OTHER, .flags = ROW_RUNS_CALLBACKS },
	{ "clLinkProgram", CATEGORY_OTHER, .flags = ROW_RUNS_CALLBACKS },

	{ "clEnqueueReadBuffer", CATEGORY_COPY, { QUEUE, D_TO_H, BLOCKING(3), BYTES(5) } },
	{ "clEnqueueWriteBuffer", CATEGORY_COPY, { QUEUE, H_TO_D, BLOCKING(3), BYTES(5) } },
	{ "clEnqueueCopyBuffer", CATEGORY_COPY, { QUEUE, D_TO_D, BYTES(6) } },
	{ "clEnqueueReadBufferRect", CATEGORY_COPY, { QUEUE, D_TO_H, BLOCKING(3), EXTENT_AT(6, 0) } },
	{ "clEnqueueWriteBufferRect", CATEGORY_COPY, { QUEUE, H_TO_D, BLOCKING(3), EXTENT_AT(6, 0) } },
	{ "clEnqueueCopyBufferRect", CATEGORY_COPY, { QUEUE, D_TO_D, EXTENT_AT(6, 0) } },
	{ "clEnqueueFillBuffer", CATEGORY_COPY, { QUEUE, FILL, BYTES(6) } },
	{ "clEnqueueMapBuffer", CATEGORY_COPY, { QUEUE, BLOCKING(3), BYTES(6) }, ROW_RETURNS_OBJECT, .out = 10 },
	{ "clEnqueueUnmapMemObject", CATEGORY_COPY, { QUEUE, ADDRESS(3) } },
	{ "clEnqueueMigrateMemObjects", CATEGORY_COPY, { QUEUE, COUNT32(2) } },
	/* An image's region counts pixels, whose size the call does not give. */
	{ "clEnqueueReadImage", CATEGORY_COPY, { QUEUE, D_TO_H, BLOCKING(3) } },
	{ "clEnqueueWriteImage", CATEGORY_COPY, { QUEUE, H_TO_D, BLOCKING(3) } },
	{ "clEnqueueCopyImage", CATEGORY_COPY, { QUEUE, D_TO_D } },
	{ "clEnqueueCopyImageToBuffer", CATEGORY_COPY, { QUEUE, D_TO_D } },
	{ "clEnqueueCopyBufferToImage", CATEGORY_COPY, { QUEUE, D_TO_D } },
	{ "clEnqueueFillImage", CATEGORY_COPY, { QUEUE, FILL } },
	{ "clEnqueueMapImage", CATEGORY_COPY, { QUEUE, BLOCKING(3) }, ROW_RETURNS_OBJECT, .out = 12 },
	{ "clEnqueueSVMMemcpy", CATEGORY_COPY, { QUEUE, BLOCKING(2), BYTES(5) } },
	{ "clEnqueueSVMMemFill", CATEGORY_COPY, { QUEUE, FILL, BYTES(5) } },
	{ "clEnqueueSVMMap", CATEGORY_COPY, { QUEUE, BLOCKING(2), ADDRESS(4), BYTES(5) } },
	{ "clEnqueueSVMUnmap", CATEGORY_COPY, { QUEUE, ADDRESS(2) } },
	{ "clEnqueueSVMMigrateMem", CATEGORY_COPY, { QUEUE, COUNT32(2) } },

	{ "clCreateBuffer", CATEGORY_ALLOC, { BYTES(3) }, ROW_RETURNS_OBJECT, .out = 5 },
	{ "clCreateBufferWithProperties", CATEGORY_ALLOC, { BYTES(4) }, ROW_RETURNS_OBJECT, .out = 6 },
	{ "clCreateImage", CATEGORY_ALLOC, .flags = ROW_RETURNS_OBJECT, .out = 6 },
	{ "clCreateImageWithProperties", CATEGORY_ALLOC, .flags = ROW_RETURNS_OBJECT, .out = 7 },
	{ "clCreateImage2D", CATEGORY_ALLOC, .flags = ROW_RETURNS_OBJECT, .out = 8 },
	{ "clCreateImage3D", CATEGORY_ALLOC, .flags = ROW_RETURNS_OBJECT, .out = 10 },
	{ "clCreatePipe", CATEGORY_ALLOC, { [FIELD_BYTES] = ARG32(3), [FIELD_ROWS] = ARG32(4) }, ROW_RETURNS_OBJECT, .out = 6 },
	{ "clSVMAlloc", CATEGORY_ALLOC, { BYTES(3) }, ROW_RETURNS_OBJECT },

	{ "clRetainMemObject", .fields = { ADDRESS(1) }, SILENT_AT_ENTRY(RETAIN_MEMORY) },
	{ "clReleaseMemObject", CATEGORY_FREE, { ADDRESS(1) }, ROW_RUNS_CALLBACKS },
	{ "clSVMFree", CATEGORY_FREE, { ADDRESS(2) }, ROW_RETURNS_NOTHING },
	{ "clEnqueueSVMFree", CATEGORY_FREE, { QUEUE, HANDLES(3, 2) }, ROW_RUNS_CALLBACKS },

	{ "clFinish", CATEGORY_SYNC, { QUEUE } },
	{ "clWaitForEvents", CATEGORY_SYNC, { COUNT32(1) } },
};
/* clang-format on */

const struct runtime opencl_runtime = { API_OPENCL,	  "OpenCL",	 0, { 0 }, rows,
					ARRAY_SIZE(rows), RESULTS_OPENCL };
