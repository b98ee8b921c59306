/* OpenCL and NVTX calls for agent.py. */
#include <CL/cl.h>
#include <nvtx3/nvToolsExt.h>
#include <stdbool.h>

#include "bench/agent_loop.h"

static cl_command_queue plain, profiled;
static cl_kernel kernel;
static cl_event earlier;

static void enqueue(cl_command_queue queue, cl_event *event_out)
{
	MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){ 1 }, &(size_t){ 1 }, 0, NULL,
				    event_out));
}

static void set_up(void)
{
	const char *source = "kernel void global_bandwidth_v1_local_offset(void) {}";
	cl_platform_id platform;
	cl_device_id device;
	MUST(clGetPlatformIDs(1, &platform, NULL));
	MUST(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	MUST(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	kernel = clCreateKernel(program, "global_bandwidth_v1_local_offset", NULL);
	cl_queue_properties list[] = { CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE, 0 };
	plain = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
	profiled = clCreateCommandQueueWithProperties(context, device, list, NULL);
	enqueue(profiled, &earlier);
	MUST(clFinish(profiled));
	nvtxMarkA("set up");
}

static void launch(void)
{
	enqueue(plain, NULL);
}

static void read_times(cl_event event, cl_int status, void *unused)
{
	cl_ulong time_ns;
	clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &time_ns, NULL);
	clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &time_ns, NULL);
}

/* The least that a program has to do for a kernel's times. */
static void launch_and_profile(void)
{
	cl_event event;
	enqueue(profiled, &event);
	MUST(clSetEventCallback(event, CL_COMPLETE, read_times, NULL));
	MUST(clReleaseEvent(event));
}

static void ask_for_time(void)
{
	clGetEventProfilingInfo(earlier, CL_PROFILING_COMMAND_END, 8, &(cl_ulong){ 0 }, NULL);
}

static void push_or_pop(void)
{
	static bool is_pushed;
	is_pushed = !is_pushed;
	is_pushed ? nvtxRangePushA("aten::linear") : nvtxRangePop();
}

static void finish_batch(void (*call)(void))
{
	if (call != ask_for_time && call != push_or_pop)
		MUST(clFinish(call == launch ? plain : profiled));
}

int main(void)
{
	set_up();
	for (char line[64]; fgets(line, sizeof(line), stdin);)
		time_calls(line,
			   strstr(line, "profile")  ? launch_and_profile
			   : strstr(line, "ask")    ? ask_for_time
			   : strstr(line, "ranges") ? push_or_pop
						    : launch,
			   finish_batch);
}
