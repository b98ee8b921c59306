/*
 * A stand-in OpenCL driver behind the real loader, whose launches are over at once. PoCL's take
 * microseconds and vary by more than the agent costs.
 */
#include <CL/cl_icd.h>
#include <string.h>
#include <time.h>

/* Every handle is this one. */
static cl_icd_dispatch dispatch;
static struct {
	const cl_icd_dispatch *dispatch;
} object = { &dispatch };
static cl_ulong launched_ns;

static cl_int answer(const void *bytes, size_t size, void *value, size_t *size_out)
{
	if (value)
		memcpy(value, bytes, size);
	if (size_out)
		*size_out = size;
	return CL_SUCCESS;
}

static cl_int get_info(void *handle, cl_uint what, size_t size, void *value, size_t *size_out)
{
	void *own = &object;
	if (what == CL_QUEUE_DEVICE || what == CL_EVENT_COMMAND_QUEUE)
		return answer(&own, sizeof(own), value, size_out);
	if (what >= CL_PROFILING_COMMAND_QUEUED && what <= CL_PROFILING_COMMAND_END)
		return answer(&launched_ns, sizeof(launched_ns), value, size_out);
	if (what == CL_DEVICE_VENDOR_ID)
		return CL_INVALID_VALUE;
	const char *text = what == CL_PLATFORM_EXTENSIONS    ? "cl_khr_icd"
			   : what == CL_KERNEL_FUNCTION_NAME ? "global_bandwidth_v1_local_offset"
							     : "idle";
	return answer(text, strlen(text) + 1, value, size_out);
}

static cl_int list_one(cl_uint room, void **list, cl_uint *count_out)
{
	if (list)
		*list = &object;
	if (count_out)
		*count_out = 1;
	return CL_SUCCESS;
}

static cl_int list_devices(void *platform, cl_ulong type, cl_uint room, void **list,
			   cl_uint *count_out)
{
	return list_one(room, list, count_out);
}

static void *create(void)
{
	return &object;
}

static cl_int succeed(void)
{
	return CL_SUCCESS;
}

static cl_int launch(void *queue, void *kernel, cl_uint dimensions, const size_t *offset,
		     const size_t *global, const size_t *local, cl_uint waits,
		     const void *wait_list, void **event_out)
{
	if (!event_out)
		return CL_SUCCESS;
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	launched_ns = now.tv_sec * 1000000000ULL + now.tv_nsec;
	*event_out = &object;
	return CL_SUCCESS;
}

static cl_int call_back(void *event, cl_int when, void (*notify)(void *, cl_int, void *),
			void *data)
{
	notify(event, CL_COMPLETE, data);
	return CL_SUCCESS;
}

void *clGetExtensionFunctionAddress(const char *func_name)
{
	dispatch = (cl_icd_dispatch){
		.clGetPlatformInfo = (void *)get_info,
		.clGetDeviceInfo = (void *)get_info,
		.clGetCommandQueueInfo = (void *)get_info,
		.clGetKernelInfo = (void *)get_info,
		.clGetEventInfo = (void *)get_info,
		.clGetEventProfilingInfo = (void *)get_info,
		.clGetDeviceIDs = (void *)list_devices,
		.clCreateContext = (void *)create,
		.clCreateCommandQueueWithProperties = (void *)create,
		.clCreateProgramWithSource = (void *)create,
		.clCreateKernel = (void *)create,
		.clBuildProgram = (void *)succeed,
		.clReleaseEvent = (void *)succeed,
		.clFinish = (void *)succeed,
		.clEnqueueNDRangeKernel = (void *)launch,
		.clSetEventCallback = (void *)call_back,
	};
	return !strcmp(func_name, "clIcdGetPlatformIDsKHR") ? (void *)list_one
	       : !strcmp(func_name, "clGetPlatformInfo")    ? (void *)get_info
							    : NULL;
}
