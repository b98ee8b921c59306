/*
 * An OpenCL program with one fault planted, or its healthy twin: `faults NAME [healthy]`.
 * A comment that starts with "planted" marks the line that a report has to name.
 */
#include <CL/cl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ITEMS = 1 << 18, BYTES = ITEMS * sizeof(float), FEW_ITEMS = 64, MAX_KEPT = 256 };

static cl_context context;
static cl_command_queue queue;
static cl_kernel kernel;
static cl_mem buffer;
static float values[ITEMS];
static bool is_healthy;

static void check(cl_int status)
{
	if (status != CL_SUCCESS) {
		fprintf(stderr, "faults: OpenCL error %d\n", status);
		exit(99);
	}
}

/* Macros, so that the caller's line is the innermost. */
#define LAUNCH(items)                                                                              \
	check(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){ items },                   \
				     &(size_t){ FEW_ITEMS }, 0, NULL, NULL))
#define ALLOCATE() clCreateBuffer(context, CL_MEM_READ_WRITE, BYTES, NULL, NULL)
#define WRITE(blocking, offset, bytes)                                                             \
	clEnqueueWriteBuffer(queue, buffer, blocking, offset, bytes, values, 0, NULL, NULL)

static void use(cl_mem memory)
{
	check(clSetKernelArg(kernel, 0, sizeof(cl_mem), &memory));
}

static void set_rounds(cl_int rounds)
{
	check(clSetKernelArg(kernel, 1, sizeof(rounds), &rounds));
}

/* Real work, in a way that no finding objects to. */
static void step(void)
{
	LAUNCH(ITEMS);
	LAUNCH(ITEMS / 2);
	check(clFinish(queue)); /* planted: throttled-clock */
}

static void wait_after_each_launch(void)
{
	for (int i = 0; i < 150; i++) {
		LAUNCH(ITEMS / 16);
		if (!is_healthy)
			check(clFinish(queue)); /* planted: sync-after-launch */
	}
}

static void launch_tiny_kernels(void)
{
	set_rounds(0);
	for (int i = 0; i < (is_healthy ? 4 : 4 * ITEMS / FEW_ITEMS); i++)
		LAUNCH(is_healthy ? ITEMS : FEW_ITEMS); /* planted: tiny-launches */
}

static void copy_value_by_value(void)
{
	for (size_t i = 0; !is_healthy && i < 2000; i++)
		check(WRITE(CL_TRUE, i * sizeof(float), sizeof(float))); /* planted: tiny-copies */
	if (is_healthy)
		check(WRITE(CL_TRUE, 0, 2000 * sizeof(float)));
	step();
}

static void copy_and_block(void)
{
	set_rounds(0);
	for (int i = 0; i < 100; i++) {
		check(WRITE(!is_healthy, 0, BYTES)); /* planted: blocking-copies */
		LAUNCH(ITEMS);
	}
}

static void allocate_in_each_step(void)
{
	for (int i = 0; i < 60; i++) {
		cl_mem scratch = is_healthy ? buffer : ALLOCATE(); /* planted: alloc-in-loop */
		use(scratch);
		step();
		if (!is_healthy)
			check(clReleaseMemObject(scratch));
	}
}

/* The twin is a caching allocator: it asks for memory until its pool is warm. */
static void keep_what_each_step_allocates(void)
{
	cl_mem kept[MAX_KEPT];
	int count = 0;
	for (int i = 0; i < 8; i++)
		kept[count++] =
			clCreateBuffer(context, CL_MEM_READ_WRITE, 32UL * BYTES, NULL, NULL);
	for (int i = 0; i < 90; i++) {
		if (!is_healthy || i < 40)
			kept[count++] = ALLOCATE(); /* planted: growing-memory */
		use(kept[count - 1]);
		step();
	}
	while (count)
		check(clReleaseMemObject(kept[--count]));
}

static void ignore_errors(void)
{
	for (int i = 0; i < 5; i++) {
		WRITE(CL_TRUE, is_healthy ? 0 : BYTES, BYTES); /* planted: failed-calls */
		step();
	}
}

/* The test decides whether it gets the CPU. */
static void compute_between_steps(void)
{
	set_rounds(0);
	for (int i = 0; i < 20; i++) {
		LAUNCH(FEW_ITEMS);
		LAUNCH(FEW_ITEMS);
		clock_t end = clock() + CLOCKS_PER_SEC / 100;
		while (clock() < end) { /* planted: cpu-starvation */
		}
	}
}

/* The twin gives the device enough to do while it loads the next batch. */
static void load_between_steps(void)
{
	set_rounds(is_healthy ? 40 : 1);
	for (int i = 0; i < 12; i++) {
		LAUNCH(ITEMS);
		LAUNCH(ITEMS);
		usleep(is_healthy ? 2000 : 20000); /* planted: idle-device */
	}
}

static void take_steps(void)
{
	for (int i = 0; i < 10; i++)
		step();
	LAUNCH(ITEMS); /* planted: xid-error */
	check(clFinish(queue));
	printf("ready %d\n", getpid());
	fflush(stdout);
	getchar();
}

static void hang(void)
{
	cl_event never = clCreateUserEvent(context, NULL);
	printf("ready %d\n", getpid());
	fflush(stdout);
	check(clWaitForEvents(1, &never)); /* planted: stalled-call */
}

static void set_up(void)
{
	const char *source =
		"kernel void churn(global float *x, int rounds) {"
		"  float v = 1; for (int i = 0; i < rounds; i++) v = v * 0.5f + get_global_id(0);"
		"  x[get_global_id(0)] = v; }";
	cl_platform_id platform;
	cl_device_id device;
	cl_int status;
	check(clGetPlatformIDs(1, &platform, NULL));
	check(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, NULL));
	context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL);
	queue = clCreateCommandQueueWithProperties(context, device, NULL, NULL);
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	check(clBuildProgram(program, 0, NULL, NULL, NULL, NULL));
	kernel = clCreateKernel(program, "churn", &status);
	check(status);
	buffer = ALLOCATE();
	use(buffer);
	set_rounds(10);
	/* PoCL compiles a kernel at its first launch, and again for a much larger grid. */
	LAUNCH(FEW_ITEMS);
	step();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} faults[] = {
		{ "sync-after-launch", wait_after_each_launch },
		{ "tiny-launches", launch_tiny_kernels },
		{ "tiny-copies", copy_value_by_value },
		{ "blocking-copies", copy_and_block },
		{ "alloc-in-loop", allocate_in_each_step },
		{ "growing-memory", keep_what_each_step_allocates },
		{ "failed-calls", ignore_errors },
		{ "cpu-starvation", compute_between_steps },
		{ "idle-device", load_between_steps },
		{ "stalled-call", hang },
		{ "steps", take_steps },
	};
	is_healthy = argc > 2;
	for (size_t i = 0; argc > 1 && i < sizeof(faults) / sizeof(faults[0]); i++) {
		if (strcmp(argv[1], faults[i].name) != 0)
			continue;
		set_up();
		if (getenv("FAULTS_WAIT")) {
			printf("ready %d\n", getpid());
			fflush(stdout);
			getchar();
		}
		faults[i].run();
		check(clFinish(queue));
		return 0;
	}
	fprintf(stderr, "usage: faults NAME [healthy]\n");
	return 2;
}
