/*
 * libze_loader, which is in front of every Level Zero driver. A command list or a queue is recorded
 * as the stream. A copy's direction follows from its pointers alone, so it is unknown.
 */
#include "runtimes/shapes.h"

/* clang-format off */
#define LIST		STREAM(1)
#define LAUNCH \
	LIST, KERNEL(2), [FIELD_GRID_X] = AT32(3, 0), [FIELD_GRID_Y] = AT32(3, 4), [FIELD_GRID_Z] = AT32(3, 8)
#define REGION(position) \
	[FIELD_BYTES] = AT32(position, 12), [FIELD_ROWS] = AT32(position, 16), [FIELD_PLANES] = AT32(position, 20)
#define GROUP_SIZE	[FIELD_BLOCK_X] = ARG32(2), [FIELD_BLOCK_Y] = ARG32(3), [FIELD_BLOCK_Z] = ARG32(4)

static const struct row rows[] = {
	{ "zeCommandListAppendLaunchKernel", CATEGORY_LAUNCH, { LAUNCH }, ROW_ON_LIST },
	{ "zeCommandListAppendLaunchCooperativeKernel", CATEGORY_LAUNCH, { LAUNCH }, ROW_ON_LIST },
	{ "zeCommandListAppendLaunchKernelWithParameters", CATEGORY_LAUNCH, { LAUNCH }, ROW_ON_LIST },
	{ "zeCommandListAppendLaunchKernelWithArguments", CATEGORY_LAUNCH, { LIST, KERNEL(2), GEOMETRY_BY_VALUE(3) }, ROW_ON_LIST },
	/* The device reads the grid when it runs them. */
	{ "zeCommandListAppendLaunchKernelIndirect", CATEGORY_LAUNCH, { LIST, KERNEL(2) }, ROW_ON_LIST },
	{ "zeCommandListAppendLaunchMultipleKernelsIndirect", CATEGORY_LAUNCH, { LIST, COUNT32(2) }, ROW_ON_LIST },
	{ "zeCommandQueueExecuteCommandLists", CATEGORY_LAUNCH, { STREAM(1), HANDLES(3, 2) } },
	{ "zeCommandListImmediateAppendCommandListsExp", CATEGORY_LAUNCH, { LIST, HANDLES(3, 2) } },
	{ "zeCommandListImmediateAppendCommandListsWithParameters", CATEGORY_LAUNCH, { LIST, HANDLES(3, 2) } },
	{ "zeCommandListAppendGraphExt", CATEGORY_LAUNCH, { LIST, GRAPH(2) }, ROW_ON_LIST },
	{ "zeCommandListAppendHostFunction", CATEGORY_OTHER, { LIST }, ROW_ON_LIST | ROW_RUNS_CALLBACKS },

	{ "zeKernelCreate", .fields = { [FIELD_NAME] = AT(2, 24) }, .naming = NAMING_CREATE, .out = 3 },
	{ "zeKernelGetName", .fields = { KERNEL(1), NAME(3) }, .naming = NAMING_QUERY },
	{ "zeKernelDestroy", .fields = { KERNEL(1) }, RELEASES },
	{ "zeKernelSetGroupSize", .fields = { KERNEL(1), GROUP_SIZE }, SILENT(SET_BLOCK) },
	/* It compiles. */
	{ "zeModuleCreate", CATEGORY_OTHER },

	{ "zeCommandListAppendMemoryCopy", CATEGORY_COPY, { LIST, BYTES(4) }, ROW_ON_LIST },
	{ "zeCommandListAppendMemoryCopyWithParameters", CATEGORY_COPY, { LIST, BYTES(4) }, ROW_ON_LIST },
	{ "zeCommandListAppendMemoryCopyFromContext", CATEGORY_COPY, { LIST, BYTES(5) }, ROW_ON_LIST },
	{ "zeCommandListAppendMemoryCopyRegion", CATEGORY_COPY, { LIST, REGION(3) }, ROW_ON_LIST | ROW_FLAT_IS_ZERO },
	{ "zeCommandListAppendMemoryPrefetch", CATEGORY_COPY, { LIST, BYTES(3) }, ROW_ON_LIST },
	{ "zeCommandListAppendMemoryFill", CATEGORY_COPY, { LIST, FILL, BYTES(5) }, ROW_ON_LIST },
	{ "zeCommandListAppendMemoryFillWithParameters", CATEGORY_COPY, { LIST, FILL, BYTES(5) }, ROW_ON_LIST },
	/* An image's region counts pixels, whose size the call does not give. */
	{ "zeCommandListAppendImageCopy", CATEGORY_COPY, { LIST, D_TO_D }, ROW_ON_LIST },
	{ "zeCommandListAppendImageCopyRegion", CATEGORY_COPY, { LIST, D_TO_D }, ROW_ON_LIST },
	{ "zeCommandListAppendImageCopyToMemory", CATEGORY_COPY, { LIST }, ROW_ON_LIST },
	{ "zeCommandListAppendImageCopyToMemoryExt", CATEGORY_COPY, { LIST }, ROW_ON_LIST },
	{ "zeCommandListAppendImageCopyFromMemory", CATEGORY_COPY, { LIST }, ROW_ON_LIST },
	{ "zeCommandListAppendImageCopyFromMemoryExt", CATEGORY_COPY, { LIST }, ROW_ON_LIST },

	{ "zeMemAllocDevice", CATEGORY_ALLOC, { BYTES(3) }, .out = 6 },
	{ "zeMemAllocShared", CATEGORY_ALLOC, { BYTES(4) }, ROW_MANAGED_MEMORY, .out = 7 },
	{ "zeMemAllocHost", CATEGORY_ALLOC, { BYTES(3) }, ROW_HOST_MEMORY, .out = 5 },
	{ "zePhysicalMemCreate", CATEGORY_ALLOC, { [FIELD_BYTES] = AT(3, 24) }, .out = 4 },
	{ "zeImageCreate", CATEGORY_ALLOC, .out = 4 },

	{ "zeMemFree", CATEGORY_FREE, { ADDRESS(2) } },
	{ "zeMemFreeExt", CATEGORY_FREE, { ADDRESS(3) } },
	{ "zePhysicalMemDestroy", CATEGORY_FREE, { ADDRESS(2) } },
	{ "zeImageDestroy", CATEGORY_FREE, { ADDRESS(1) } },

	{ "zeDeviceSynchronize", CATEGORY_SYNC },
	{ "zeCommandQueueSynchronize", CATEGORY_SYNC, { STREAM(1) } },
	{ "zeCommandListHostSynchronize", CATEGORY_SYNC, { LIST } },
	{ "zeEventHostSynchronize", CATEGORY_SYNC, { EVENT(1) } },
	{ "zeFenceHostSynchronize", CATEGORY_SYNC, { EVENT(1) } },
	/* It makes the device wait, not the thread. */
	{ "zeCommandListAppendWaitOnEvents", CATEGORY_OTHER, { LIST, COUNT32(2) }, ROW_ON_LIST },

	{ "zeCommandListCreate", .out = 4, SILENT(CREATE_LIST) },
	{ "zeCommandListCreateImmediate", .out = 4, SILENT(CREATE_IMMEDIATE_LIST) },
	{ "zeCommandListCreateCloneExp", .fields = { GRAPH(1) }, .out = 2, SILENT(COPY_GRAPH) },
	{ "zeCommandListUpdateMutableCommandKernelsExp", .fields = { GRAPH(1) }, SILENT_AT_ENTRY(EDIT_GRAPH) },
	{ "zeCommandListReset", .fields = { LIST }, SILENT_AT_ENTRY(RESET_LIST) },
	{ "zeCommandListDestroy", .fields = { LIST }, SILENT_AT_ENTRY(DESTROY_LIST) },

	{ "zeCommandListBeginGraphCaptureExt", CATEGORY_OTHER, { LIST }, .effect = EFFECT_BEGIN_CAPTURE },
	{ "zeCommandListBeginCaptureIntoGraphExt", CATEGORY_OTHER, { LIST, GRAPH(2) }, .effect = EFFECT_BEGIN_CAPTURE },
	{ "zeCommandListEndGraphCaptureExt", CATEGORY_OTHER, { LIST }, .out = 3, .effect = EFFECT_END_CAPTURE },
	{ "zeGraphInstantiateExt", .fields = { GRAPH(1) }, .out = 3, SILENT(COPY_GRAPH) },
	{ "zeGraphDestroyExt", .fields = { GRAPH(1) }, SILENT_AT_ENTRY(DESTROY_GRAPH) },
	{ "zeExecutableGraphDestroyExt", .fields = { GRAPH(1) }, SILENT_AT_ENTRY(DESTROY_GRAPH) },
};
/* clang-format on */

const struct runtime level_zero_runtime = {
	API_LEVEL_ZERO, "Level Zero", 0, { 0 }, rows, ARRAY_SIZE(rows), RESULTS_LEVEL_ZERO,
};
