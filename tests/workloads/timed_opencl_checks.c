/* The steps of timed_opencl that go through the breadth of the API. */
#include <dirent.h>
#include <stdbool.h>

#include "workloads/timed_opencl.h"

#define NO_EVENTS 0, NULL, NULL

enum { BYTES = 4096 };

static char host[BYTES];
static const size_t origin[3] = { 0 };

static void use_buffers(cl_command_queue queue, cl_mem a, cl_mem b)
{
	const size_t box[] = { 8, 4, 3 };
	MUST(clEnqueueWriteBuffer(queue, a, CL_TRUE, 8, 100, host, NO_EVENTS));
	MUST(clEnqueueCopyBuffer(queue, a, b, 8, 16, 200, NO_EVENTS));
	MUST(clEnqueueReadBuffer(queue, b, CL_FALSE, 8, 300, host, NO_EVENTS));
	MUST(clEnqueueWriteBufferRect(queue, a, CL_TRUE, origin, origin, box, 0, 0, 0, 0, host,
				      NO_EVENTS));
	MUST(clEnqueueCopyBufferRect(queue, a, b, origin, origin, box, 0, 0, 0, 0, NO_EVENTS));
	MUST(clEnqueueReadBufferRect(queue, b, CL_TRUE, origin, origin, box, 0, 0, 0, 0, host,
				     NO_EVENTS));
	MUST(clEnqueueFillBuffer(queue, a, &(int){ 0x2a2a2a2a }, 4, 8, 400, NO_EVENTS));
	cl_int status = 1;
	char *mapped =
		clEnqueueMapBuffer(queue, a, CL_TRUE, CL_MAP_READ, 8, 500, NO_EVENTS, &status);
	MUST(status || *mapped != 0x2a);
	MUST(clEnqueueUnmapMemObject(queue, a, mapped, NO_EVENTS));
	MUST(clEnqueueMigrateMemObjects(queue, 1, &a, 0, NO_EVENTS));
}

static void use_images(cl_command_queue queue, cl_mem buffer)
{
	const size_t area[] = { 4, 4, 1 };
	cl_image_format format = { CL_RGBA, CL_UNSIGNED_INT8 };
	cl_image_desc shape = { CL_MEM_OBJECT_IMAGE2D, 4, 4 };
	cl_mem a = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, NULL);
	cl_mem b = clCreateImage(context, CL_MEM_READ_WRITE, &format, &shape, NULL, NULL);
	MUST(clEnqueueWriteImage(queue, a, CL_TRUE, origin, area, 0, 0, host, NO_EVENTS));
	MUST(clEnqueueCopyImage(queue, a, b, origin, origin, area, NO_EVENTS));
	MUST(clEnqueueReadImage(queue, b, CL_TRUE, origin, area, 0, 0, host, NO_EVENTS));
	MUST(clEnqueueCopyImageToBuffer(queue, a, buffer, origin, area, 0, NO_EVENTS));
	MUST(clEnqueueCopyBufferToImage(queue, buffer, a, 0, origin, area, NO_EVENTS));
	MUST(clEnqueueFillImage(queue, a, (cl_uint[4]){ 0 }, origin, area, NO_EVENTS));
	cl_int status = 1;
	void *mapped = clEnqueueMapImage(queue, a, CL_TRUE, CL_MAP_READ, origin, area,
					 &(size_t){ 0 }, NULL, NO_EVENTS, &status);
	MUST(status);
	MUST(clEnqueueUnmapMemObject(queue, a, mapped, NO_EVENTS));
}

static void use_shared_memory(cl_command_queue queue)
{
	void *shared = clSVMAlloc(context, CL_MEM_READ_WRITE, BYTES, 0);
	MUST(clEnqueueSVMMemcpy(queue, CL_TRUE, shared, host, 600, NO_EVENTS));
	MUST(clEnqueueSVMMemFill(queue, shared, &(int){ 0 }, 4, 700, NO_EVENTS));
	MUST(clEnqueueSVMMap(queue, CL_TRUE, CL_MAP_READ, shared, 800, NO_EVENTS));
	MUST(clEnqueueSVMUnmap(queue, shared, NO_EVENTS));
	MUST(clEnqueueSVMMigrateMem(queue, 1, (const void **)&shared, NULL, 0, NO_EVENTS));
}

static void do_nothing(void *unused)
{
}

void enqueue_every_command(const char *value)
{
	cl_command_queue queue = create_queue(0);
	cl_mem a = clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL);
	use_buffers(queue, a, clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL));
	use_images(queue, a);
	use_shared_memory(queue);
	cl_kernel kernel = create_kernel("quick", 1);
	MUST(clEnqueueNDRangeKernel(queue, kernel, 3, NULL, (size_t[]){ 8, 6, 4 },
				    (size_t[]){ 2, 3, 1 }, NO_EVENTS));
	MUST(clEnqueueNDRangeKernel(queue, kernel, 2, NULL, (size_t[]){ 5, 2 }, NULL, NO_EVENTS));
	MUST(clEnqueueTask(queue, kernel, NO_EVENTS));
	MUST(clEnqueueNativeKernel(queue, do_nothing, host, 8, 0, NULL, NULL, NO_EVENTS));
	MUST(clFinish(queue));
}

static void print_answer(const char *what, cl_int status, const cl_ulong *words, size_t size)
{
	printf("%s: status %d, %zu bytes:", what, status, size);
	for (size_t i = 0; !status && i < (size + 7) / 8; i++)
		printf(" %#lx", words[i]);
	putchar('\n');
}

#define PRINT_ANSWER(function, object, what, room)                                                 \
	do {                                                                                       \
		cl_ulong words[8] = { 0 };                                                         \
		size_t size = 0;                                                                   \
		cl_int status = function(object, what, room, words, &size);                        \
		print_answer(#what, status, words, status ? 0 : size);                             \
	} while (0)

static void look_at_queue(cl_command_queue queue, cl_kernel kernel)
{
	PRINT_ANSWER(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES, 8);
	PRINT_ANSWER(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES_ARRAY, 64);
	PRINT_ANSWER(clGetCommandQueueInfo, queue, CL_QUEUE_PROPERTIES_ARRAY, 16);
	cl_event event;
	MUST(clEnqueueTask(queue, kernel, NO_EVENTS));
	MUST(clEnqueueTask(queue, kernel, 0, NULL, &event));
	MUST(clFinish(queue));
	/* PoCL lets go of its own references after the wait is over. */
	usleep(60000);
	PRINT_ANSWER(clGetEventInfo, event, CL_EVENT_REFERENCE_COUNT, 4);
	PRINT_ANSWER(clGetCommandQueueInfo, queue, CL_QUEUE_REFERENCE_COUNT, 4);
	PRINT_ANSWER(clGetKernelInfo, kernel, CL_KERNEL_REFERENCE_COUNT, 4);
	MUST(clRetainCommandQueue(queue));
	for (int releases = 0; releases < 2; releases++) {
		MUST(clReleaseCommandQueue(queue));
		printf("profiling: status %d\n",
		       clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &(cl_ulong){ 0 },
					       NULL));
	}
	MUST(clReleaseEvent(event));
}

static int count_entries(const char *path)
{
	int count = 0;
	DIR *folder = opendir(path);
	while (folder && readdir(folder))
		count++;
	if (folder)
		closedir(folder);
	return count;
}

/* All that must be the same with and without the agent. */
void print_what_it_sees(const char *value)
{
	cl_kernel kernel = create_kernel("quick", 1);
	const cl_queue_properties lists[][3] = {
		{ 0 },
		{ CL_QUEUE_PROPERTIES, 0 },
		{ CL_QUEUE_PROPERTIES, CL_QUEUE_PROFILING_ENABLE },
		{ CL_QUEUE_PROPERTIES, CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE },
		{ 0x7777, 1 },
	};
	for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++) {
		cl_int status = 1;
		cl_command_queue queue =
			clCreateCommandQueueWithProperties(context, device, lists[i], &status);
		printf("list %zu: status %d\n", i, status);
		if (queue)
			look_at_queue(queue, kernel);
	}
	look_at_queue(create_queue(0), kernel);
	look_at_queue(clCreateCommandQueue(context, device, CL_QUEUE_PROFILING_ENABLE, NULL),
		      kernel);
	look_at_queue(clCreateCommandQueue(context, device, 0, NULL), kernel);
	PRINT_ANSWER(clGetContextInfo, context, CL_CONTEXT_REFERENCE_COUNT, 4);
	printf("%d descriptors, %d threads\n", count_entries("/proc/self/fd"),
	       count_entries("/proc/self/task"));
	fflush(stdout);
}

/* More queues than the agent has room for, first alive at once and then one after the other. */
void churn_queues(const char *value)
{
	enum { QUEUES = 5000 };
	static cl_command_queue queues[QUEUES];
	for (int i = 0; i < 3 * QUEUES; i++) {
		if (i >= QUEUES)
			MUST(clReleaseCommandQueue(queues[i % QUEUES]));
		if (i >= 2 * QUEUES)
			continue;
		cl_command_queue_properties asked = i % 7 ? 0 : CL_QUEUE_PROFILING_ENABLE, seen;
		queues[i % QUEUES] = create_queue(asked);
		MUST(clGetCommandQueueInfo(queues[i % QUEUES], CL_QUEUE_PROPERTIES, sizeof(seen),
					   &seen, NULL));
		MUST(seen != asked);
	}
}
