/* What the agent needs of OpenCL. tests/unit/agent_opencl_abi.c compares it with the headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Any argument or result. Each takes one register or stack word, and is passed on as it came. */
typedef uintptr_t word;

/* The functions that are used, with their places in the loader's dispatch table. */
#define OPENCL_FUNCTIONS(X)                                                                        \
	X(GetDeviceInfo, 3)                                                                        \
	X(CreateCommandQueue, 9)                                                                   \
	X(RetainCommandQueue, 10)                                                                  \
	X(ReleaseCommandQueue, 11)                                                                 \
	X(GetCommandQueueInfo, 12)                                                                 \
	X(SetCommandQueueProperty, 13)                                                             \
	X(GetKernelInfo, 39)                                                                       \
	X(WaitForEvents, 41)                                                                       \
	X(GetEventInfo, 42)                                                                        \
	X(ReleaseEvent, 44)                                                                        \
	X(GetEventProfilingInfo, 45)                                                               \
	X(GetExtensionFunctionAddress, 65)                                                         \
	X(SetEventCallback, 81)                                                                    \
	X(GetExtensionFunctionAddressForPlatform, 107)                                             \
	X(CreateCommandQueueWithProperties, 123)

/* Each with its place, its number of arguments, and what struct command_row has. */
#define OPENCL_COMMANDS(X)                                                                         \
	X(EnqueueReadBuffer, 48, 9, AGENT_WORK_COPY, AGENT_DEVICE_TO_HOST, .bytes_at = 5)          \
	X(EnqueueWriteBuffer, 49, 9, AGENT_WORK_COPY, AGENT_HOST_TO_DEVICE, .bytes_at = 5)         \
	X(EnqueueCopyBuffer, 50, 9, AGENT_WORK_COPY, AGENT_DEVICE_TO_DEVICE, .bytes_at = 6)        \
	X(EnqueueReadImage, 51, 11, AGENT_WORK_COPY, AGENT_DEVICE_TO_HOST)                         \
	X(EnqueueWriteImage, 52, 11, AGENT_WORK_COPY, AGENT_HOST_TO_DEVICE)                        \
	X(EnqueueCopyImage, 53, 9, AGENT_WORK_COPY, AGENT_DEVICE_TO_DEVICE)                        \
	X(EnqueueCopyImageToBuffer, 54, 9, AGENT_WORK_COPY, AGENT_DEVICE_TO_DEVICE)                \
	X(EnqueueCopyBufferToImage, 55, 9, AGENT_WORK_COPY, AGENT_DEVICE_TO_DEVICE)                \
	X(EnqueueMapBuffer, 56, 10, AGENT_WORK_MAP, .bytes_at = 6, .returns_address = true)        \
	X(EnqueueMapImage, 57, 12, AGENT_WORK_MAP, .returns_address = true)                        \
	X(EnqueueUnmapMemObject, 58, 6, AGENT_WORK_UNMAP)                                          \
	X(EnqueueNDRangeKernel, 59, 9, AGENT_WORK_KERNEL, .kernel_at = 2, .dimensions_at = 3)      \
	X(EnqueueTask, 60, 5, AGENT_WORK_KERNEL, .kernel_at = 2)                                   \
	X(EnqueueNativeKernel, 61, 10, AGENT_WORK_KERNEL)                                          \
	X(EnqueueReadBufferRect, 86, 14, AGENT_WORK_COPY, AGENT_DEVICE_TO_HOST, .region_at = 6)    \
	X(EnqueueWriteBufferRect, 87, 14, AGENT_WORK_COPY, AGENT_HOST_TO_DEVICE, .region_at = 6)   \
	X(EnqueueCopyBufferRect, 88, 13, AGENT_WORK_COPY, AGENT_DEVICE_TO_DEVICE, .region_at = 6)  \
	X(EnqueueFillBuffer, 102, 9, AGENT_WORK_FILL, .bytes_at = 6)                               \
	X(EnqueueFillImage, 103, 8, AGENT_WORK_FILL)                                               \
	X(EnqueueMigrateMemObjects, 104, 7, AGENT_WORK_MIGRATE)                                    \
	X(EnqueueSVMMemcpy, 129, 8, AGENT_WORK_COPY, .bytes_at = 5)                                \
	X(EnqueueSVMMemFill, 130, 8, AGENT_WORK_FILL, .bytes_at = 5)                               \
	X(EnqueueSVMMap, 131, 8, AGENT_WORK_MAP, .bytes_at = 5)                                    \
	X(EnqueueSVMUnmap, 132, 5, AGENT_WORK_UNMAP)                                               \
	X(EnqueueSVMMigrateMem, 139, 8, AGENT_WORK_MIGRATE)

#define OPENCL_CONSTANTS(X)                                                                        \
	X(SUCCESS, 0)                                                                              \
	X(COMPLETE, 0)                                                                             \
	X(PROFILING_INFO_NOT_AVAILABLE, -7)                                                        \
	X(INVALID_VALUE, -30)                                                                      \
	X(QUEUE_PROFILING_ENABLE, 2)                                                               \
	X(QUEUE_ON_DEVICE, 4)                                                                      \
	X(DEVICE_VENDOR_ID, 0x1001)                                                                \
	X(DEVICE_NAME, 0x102b)                                                                     \
	X(DEVICE_EXTENSIONS, 0x1030)                                                               \
	X(DEVICE_PCI_BUS_INFO_KHR, 0x410f)                                                         \
	X(QUEUE_DEVICE, 0x1091)                                                                    \
	X(QUEUE_PROPERTIES, 0x1093)                                                                \
	X(QUEUE_PROPERTIES_ARRAY, 0x1098)                                                          \
	X(KERNEL_FUNCTION_NAME, 0x1190)                                                            \
	X(EVENT_COMMAND_QUEUE, 0x11d0)                                                             \
	X(PROFILING_COMMAND_QUEUED, 0x1280)                                                        \
	X(PROFILING_COMMAND_START, 0x1282)                                                         \
	X(PROFILING_COMMAND_END, 0x1283)                                                           \
	X(LAYER_API_VERSION, 0x4240)                                                               \
	X(LAYER_NAME, 0x4241)                                                                      \
	X(LAYER_API_VERSION_100, 100)

#define OPENCL_PLACE(name, place, ...) AT_##name = (place),
enum { OPENCL_FUNCTIONS(OPENCL_PLACE) OPENCL_COMMANDS(OPENCL_PLACE) OPENCL_PLACES = 140 };

#define OPENCL_CONSTANT(name, value) OCL_##name = (value),
enum { OPENCL_CONSTANTS(OPENCL_CONSTANT) };
