/*
 * An OpenCL program for the tests of device times. A launch that it profiles itself is printed as
 * "ran TID BEFORE_CALL START DURATION", all on CLOCK_BOOTTIME.
 */
#include "workloads/timed_opencl.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <time.h>

enum { MAX_THREADS = 8, BATCH = 5, LONG_TURNS = 30000000 };

cl_device_id device;
cl_context context;
cl_program program;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_event gate;
static pthread_t threads[MAX_THREADS];
static int thread_count;
static atomic_bool must_stop;

static long long now_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* PoCL's times are CLOCK_MONOTONIC_RAW. */
static long long raw_to_boottime_ns(void)
{
	long long narrowest = 1LL << 60, offset = 0;
	for (int tries = 0; tries < 5; tries++) {
		long long before = now_ns(CLOCK_BOOTTIME), raw = now_ns(CLOCK_MONOTONIC_RAW);
		long long width = now_ns(CLOCK_BOOTTIME) - before;
		offset = width < narrowest ? before + width / 2 - raw : offset;
		narrowest = width < narrowest ? width : narrowest;
	}
	return offset;
}

cl_command_queue create_queue(cl_command_queue_properties flags)
{
	cl_int status;
	cl_queue_properties list[] = { CL_QUEUE_PROPERTIES, flags, 0 };
	cl_command_queue created =
		clCreateCommandQueueWithProperties(context, device, flags ? list : NULL, &status);
	MUST(status);
	return created;
}

cl_kernel create_kernel(const char *name, cl_uint turns)
{
	cl_int status;
	cl_kernel created = clCreateKernel(program, name, &status);
	MUST(status);
	cl_mem sink = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(cl_uint), NULL, &status);
	MUST(status);
	MUST(clSetKernelArg(created, 0, sizeof(sink), &sink));
	MUST(clSetKernelArg(created, 1, sizeof(turns), &turns));
	return created;
}

static void find_platform(const char *value)
{
	MUST(clGetPlatformIDs(0, NULL, &(cl_uint){ 0 }));
}

static void set_up(const char *value)
{
	const char *source = "#define SPIN(name) kernel void name(global uint *out, uint turns) {"
			     " uint x = get_global_id(0);"
			     " while (turns--) x = x * x + 7; if (x == 3) *out = x; }\n"
			     "SPIN(quick) SPIN(slow)";
	cl_platform_id platform;
	cl_int status;
	MUST(clGetPlatformIDs(1, &platform, NULL));
	MUST(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
	context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
	MUST(status);
	program = clCreateProgramWithSource(context, 1, &source, NULL, &status);
	MUST(status);
	MUST(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	queue = create_queue(0);
	kernel = create_kernel("quick", 100);
}

static void enqueue(cl_command_queue on, cl_kernel what, size_t width, cl_event *event_out)
{
	MUST(clEnqueueNDRangeKernel(on, what, 1, NULL, &width, &(size_t){ 1 }, gate != NULL,
				    gate ? &gate : NULL, event_out));
}

static void launch(const char *value)
{
	for (long i = 0; i < number_in(value); i++)
		enqueue(queue, kernel, 1 + i % 7, NULL);
}

static void finish(const char *value)
{
	MUST(clFinish(queue));
}

static void print_times(cl_event event, long long before_ns)
{
	cl_ulong start, end;
	MUST(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_START, 8, &start, NULL));
	MUST(clGetEventProfilingInfo(event, CL_PROFILING_COMMAND_END, 8, &end, NULL));
	MUST(clReleaseEvent(event));
	dprintf(STDOUT_FILENO, "ran %d %lld %lld %llu\n", gettid(), before_ns,
		(long long)start + raw_to_boottime_ns(), (unsigned long long)(end - start));
}

/* Without a count, it goes on slowly until it is stopped. */
static void *launch_profiled(void *count)
{
	cl_command_queue own = create_queue(CL_QUEUE_PROFILING_ENABLE);
	cl_kernel kernels[] = { create_kernel("quick", 100), create_kernel("slow", 20000) };
	for (long done = 0; count ? done < (long)count : !must_stop; done += BATCH) {
		cl_event events[BATCH];
		long long before_ns[BATCH];
		for (int i = 0; i < BATCH; i++) {
			before_ns[i] = now_ns(CLOCK_BOOTTIME);
			/* Widest first: PoCL 3.1 may abort if a running kernel's grid grows. */
			enqueue(own, kernels[i % 2], 11 - (done + i) / 2 % 11, &events[i]);
		}
		MUST(clFinish(own));
		for (int i = 0; i < BATCH; i++)
			print_times(events[i], before_ns[i]);
		if (!count)
			usleep(8000);
	}
	return NULL;
}

static void start_thread(const char *value)
{
	MUST(pthread_create(&threads[thread_count++], NULL, launch_profiled,
			    (void *)number_in(value)));
}

static void join_threads(const char *value)
{
	must_stop = true;
	while (thread_count)
		MUST(pthread_join(threads[--thread_count], NULL));
}

static void pause_for(const char *value)
{
	usleep(1000 * number_in(value));
}

/* Widths tell the launches apart: the waits end with 1, 3, nothing and 5. */
static void wait_in_each_way(const char *value)
{
	cl_command_queue other = create_queue(0);
	cl_kernel slow = create_kernel("slow", LONG_TURNS);
	cl_event events[2];
	enqueue(queue, slow, 1, &events[0]);
	enqueue(queue, slow, 2, NULL);
	MUST(clWaitForEvents(1, events));
	enqueue(queue, slow, 3, NULL);
	enqueue(other, kernel, 7, NULL);
	MUST(clFinish(queue));
	pause_for("100");
	MUST(clFinish(other));
	enqueue(other, slow, 4, &events[1]);
	enqueue(other, slow, 5, &events[0]);
	MUST(clWaitForEvents(2, events));
}

static void overlap(const char *value)
{
	cl_command_queue unordered = create_queue(CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE);
	for (int i = 0; i < 6; i++)
		enqueue(unordered, create_kernel("slow", LONG_TURNS / (1 + i % 3)), 1, NULL);
	MUST(clFinish(unordered));
}

/* Later launches do not start until the gate is opened, or fail if that is with an error. */
static void close_gate(const char *value)
{
	gate = clCreateUserEvent(context, NULL);
}

static void open_gate(const char *value)
{
	MUST(clSetUserEventStatus(gate, (cl_int)number_in(value)));
	gate = NULL;
}

static void launch_wrongly(const char *value)
{
	cl_event untouched = (cl_event)&untouched;
	MUST(clEnqueueNDRangeKernel(queue, kernel, 7, NULL, &(size_t){ 1 }, NULL, 0, NULL,
				    &untouched) != CL_INVALID_WORK_DIMENSION);
	MUST(untouched != (cl_event)&untouched);
}

/* A name that no probe sees. */
static void take_all_kernels(const char *value)
{
	cl_kernel all[2];
	MUST(clCreateKernelsInProgram(program, 2, all, NULL));
	cl_mem sink = clCreateBuffer(context, CL_MEM_READ_WRITE, sizeof(cl_uint), NULL, NULL);
	MUST(clSetKernelArg(all[0], 0, sizeof(sink), &sink));
	MUST(clSetKernelArg(all[0], 1, sizeof(cl_uint), &(cl_uint){ 1 }));
	kernel = all[0];
}

/* The parent waits for a child that runs the remaining steps, or with "exit" goes on itself. */
static void fork_child(const char *value)
{
	int status;
	pid_t child = fork();
	if (!child && *value)
		_exit(0);
	if (!child)
		return;
	MUST(waitpid(child, &status, 0) != child || status);
	if (!*value)
		exit(0);
}

static void run_program(const char *value)
{
	execl("/proc/self/exe", "timed_opencl", "setup", value, "finish", NULL);
}

int main(int argc, char **argv)
{
	static const struct step steps[] = {
		{ "platform", find_platform },
		{ "setup", set_up },
		{ "ready", wait_for_test },
		{ "launch", launch },
		{ "finish", finish },
		{ "thread", start_thread },
		{ "join", join_threads },
		{ "pause", pause_for },
		{ "waits", wait_in_each_way },
		{ "overlap", overlap },
		{ "close", close_gate },
		{ "open", open_gate },
		{ "wrong", launch_wrongly },
		{ "unnamed", take_all_kernels },
		{ "fork", fork_child },
		{ "exec", run_program },
		{ "commands", enqueue_every_command },
		{ "look", print_what_it_sees },
		{ "churn", churn_queues },
		{ 0 },
	};
	run_steps(steps, argv + 1);
	return 0;
}
