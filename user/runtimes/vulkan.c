/*
 * Vulkan. These are probed at the loader's exports, and at the addresses in each device's dispatch
 * table (user/vulkan/). A queue or a command buffer is recorded as the stream.
 *
 * Of two names for one function, the core's comes first, because they may share an address.
 */
#include "runtimes/shapes.h"

/* clang-format off */
#define QUEUE			STREAM(1)
#define COMMANDS		STREAM(1)
#define RECORDED		ROW_RECORDED | ROW_RETURNS_NOTHING
#define GROUPS(position) \
	[FIELD_GRID_X] = ARG32(position), [FIELD_GRID_Y] = ARG32((position) + 1), \
	[FIELD_GRID_Z] = ARG32((position) + 2)
#define COUNT_AT(offset)	[FIELD_COUNT] = AT32(2, offset)

/* VkDebugUtilsLabelEXT and VkDebugMarkerMarkerInfoEXT */
#define BEGIN_LABEL		CATEGORY_RANGE, { OBJECT(1), [FIELD_NAME] = AT(2, 16) }, SILENT_AT_ENTRY(RANGE_START)
#define INSERT_LABEL		CATEGORY_RANGE, { OBJECT(1), [FIELD_NAME] = AT(2, 16) }, SILENT_AT_ENTRY(MARK)
#define END_LABEL		CATEGORY_RANGE, { OBJECT(1) }, SILENT_AT_ENTRY(RANGE_STOP)

static const struct row rows[] = {
	{ "vkQueueSubmit", CATEGORY_LAUNCH, { QUEUE, COUNT32(2), EVENT(4) }, ROW_SUBMITS },
	{ "vkQueueSubmit2", CATEGORY_LAUNCH, { QUEUE, COUNT32(2), EVENT(4) }, ROW_SUBMITS },
	{ "vkQueueSubmit2KHR", CATEGORY_LAUNCH, { QUEUE, COUNT32(2), EVENT(4) }, ROW_SUBMITS },

	{ "vkCmdDispatch", CATEGORY_LAUNCH, { COMMANDS, GROUPS(2) }, RECORDED },
	{ "vkCmdDispatchBase", CATEGORY_LAUNCH, { COMMANDS, GROUPS(5) }, RECORDED },
	{ "vkCmdDispatchBaseKHR", CATEGORY_LAUNCH, { COMMANDS, GROUPS(5) }, RECORDED },
	{ "vkCmdDispatchIndirect", CATEGORY_LAUNCH, { COMMANDS }, RECORDED },

	/*
	 * The sizes are spread over an array of regions, which are counted. A buffer may be in the
	 * host's memory, so the direction is not known either.
	 */
	{ "vkCmdCopyBuffer", CATEGORY_COPY, { COMMANDS, COUNT32(4) }, RECORDED },
	{ "vkCmdCopyBuffer2", CATEGORY_COPY, { COMMANDS, COUNT_AT(32) }, RECORDED },
	{ "vkCmdCopyBuffer2KHR", CATEGORY_COPY, { COMMANDS, COUNT_AT(32) }, RECORDED },
	{ "vkCmdCopyImage", CATEGORY_COPY, { COMMANDS, COUNT32(6) }, RECORDED },
	{ "vkCmdCopyImage2", CATEGORY_COPY, { COMMANDS, COUNT_AT(44) }, RECORDED },
	{ "vkCmdCopyImage2KHR", CATEGORY_COPY, { COMMANDS, COUNT_AT(44) }, RECORDED },
	{ "vkCmdCopyBufferToImage", CATEGORY_COPY, { COMMANDS, COUNT32(5) }, RECORDED },
	{ "vkCmdCopyBufferToImage2", CATEGORY_COPY, { COMMANDS, COUNT_AT(36) }, RECORDED },
	{ "vkCmdCopyBufferToImage2KHR", CATEGORY_COPY, { COMMANDS, COUNT_AT(36) }, RECORDED },
	{ "vkCmdCopyImageToBuffer", CATEGORY_COPY, { COMMANDS, COUNT32(5) }, RECORDED },
	{ "vkCmdCopyImageToBuffer2", CATEGORY_COPY, { COMMANDS, COUNT_AT(40) }, RECORDED },
	{ "vkCmdCopyImageToBuffer2KHR", CATEGORY_COPY, { COMMANDS, COUNT_AT(40) }, RECORDED },
	{ "vkCmdUpdateBuffer", CATEGORY_COPY, { COMMANDS, H_TO_D, BYTES(4) }, RECORDED },
	/* Its size may be VK_WHOLE_SIZE. */
	{ "vkCmdFillBuffer", CATEGORY_COPY, { COMMANDS, FILL }, RECORDED },

	/* The address is the VkDeviceMemory handle. */
	{ "vkAllocateMemory", CATEGORY_ALLOC, { [FIELD_BYTES] = AT(2, 16) }, .out = 4 },
	{ "vkFreeMemory", CATEGORY_FREE, { ADDRESS(2) }, ROW_RETURNS_NOTHING },

	{ "vkQueueWaitIdle", CATEGORY_SYNC, { QUEUE } },
	{ "vkDeviceWaitIdle", CATEGORY_SYNC },
	{ "vkWaitForFences", CATEGORY_SYNC, { COUNT32(2), [FIELD_EVENT] = AT(3, 0) } },
	{ "vkWaitSemaphores", CATEGORY_SYNC, { COUNT_AT(20) } },
	{ "vkWaitSemaphoresKHR", CATEGORY_SYNC, { COUNT_AT(20) } },
	{ "vkAcquireNextImageKHR", CATEGORY_SYNC },
	{ "vkAcquireNextImage2KHR", CATEGORY_SYNC },
	{ "vkWaitForPresentKHR", CATEGORY_SYNC },

	{ "vkQueuePresentKHR", CATEGORY_OTHER, { QUEUE, COUNT_AT(32) } },

	{ "vkQueueBeginDebugUtilsLabelEXT", BEGIN_LABEL },
	{ "vkQueueEndDebugUtilsLabelEXT", END_LABEL },
	{ "vkQueueInsertDebugUtilsLabelEXT", INSERT_LABEL },
	{ "vkCmdBeginDebugUtilsLabelEXT", BEGIN_LABEL },
	{ "vkCmdEndDebugUtilsLabelEXT", END_LABEL },
	{ "vkCmdInsertDebugUtilsLabelEXT", INSERT_LABEL },
	{ "vkCmdDebugMarkerBeginEXT", BEGIN_LABEL },
	{ "vkCmdDebugMarkerEndEXT", END_LABEL },
	{ "vkCmdDebugMarkerInsertEXT", INSERT_LABEL },
};
/* clang-format on */

const struct runtime vulkan_runtime = { API_VULKAN,	  "Vulkan",	 0, { 0 }, rows,
					ARRAY_SIZE(rows), RESULTS_VULKAN };
