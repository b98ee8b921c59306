/*
 * A user's own OpenCL layer. It counts launches, and stands in for a device whose clock starts
 * anywhere and runs DRIFT_PPM fast. With PRINT_DURATIONS, it prints those of the events whose
 * start the program asks for.
 */
#include <CL/cl_layer.h>
#include <stdio.h>
#include <stdlib.h>

static const cl_icd_dispatch *next;
static cl_icd_dispatch own;
static _Atomic int launches;
static double drift;
static const char *prints_durations;

static cl_int launch(cl_command_queue queue, cl_kernel kernel, cl_uint dimensions,
		     const size_t *offset, const size_t *global, const size_t *local, cl_uint waits,
		     const cl_event *wait_list, cl_event *event)
{
	launches++;
	return next->clEnqueueNDRangeKernel(queue, kernel, dimensions, offset, global, local, waits,
					    wait_list, event);
}

static _Thread_local int is_in_callback;

struct callback {
	void (*notify)(cl_event, cl_int, void *);
	void *data;
};

static void run_callback(cl_event event, cl_int status, void *data)
{
	struct callback *callback = data;
	is_in_callback = 1;
	callback->notify(event, status, callback->data);
	is_in_callback = 0;
	free(callback);
}

static cl_int set_callback(cl_event event, cl_int when, void (*notify)(cl_event, cl_int, void *),
			   void *data)
{
	struct callback *callback = malloc(sizeof(*callback));
	*callback = (struct callback){ notify, data };
	return next->clSetEventCallback(event, when, run_callback, callback);
}

/* Only a callback gets the device's time. The program keeps the true one, to compare with. */
static cl_int get_time(cl_event event, cl_profiling_info what, size_t size, void *value,
		       size_t *size_out)
{
	cl_int status = next->clGetEventProfilingInfo(event, what, size, value, size_out);
	cl_ulong *time_ns = value;
	if (!status && time_ns && is_in_callback)
		*time_ns += (1ULL << 62) + (cl_ulong)(cl_long)((double)*time_ns * drift);
	cl_ulong end_ns;
	if (!status && time_ns && prints_durations && !is_in_callback &&
	    what == CL_PROFILING_COMMAND_START &&
	    !next->clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &end_ns, NULL))
		printf("took %lu\n", end_ns - *time_ns);
	return status;
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
		      size_t *param_value_size_ret)
{
	if (param_name != CL_LAYER_API_VERSION || !param_value)
		return CL_INVALID_VALUE;
	*(cl_layer_api_version *)param_value = CL_LAYER_API_VERSION_100;
	return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
		   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
	const char *ppm = getenv("DRIFT_PPM");
	drift = ppm ? strtod(ppm, NULL) / 1e6 : 0;
	prints_durations = getenv("PRINT_DURATIONS");
	next = target_dispatch;
	own.clEnqueueNDRangeKernel = launch;
	own.clSetEventCallback = set_callback;
	own.clGetEventProfilingInfo = get_time;
	*num_entries_ret = sizeof(own) / sizeof(void *);
	*layer_dispatch_ret = &own;
	return CL_SUCCESS;
}

__attribute__((destructor)) static void report(void)
{
	printf("the layer saw %d launches\n", launches);
}
