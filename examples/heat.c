/* The program that `make demo` traces: heat spreading along a rod, in OpenCL. */
#include <stdio.h>
#include <stdlib.h>

#include <CL/cl.h>

enum { CELLS = 1 << 16, ROUNDS = 20, STEPS_PER_ROUND = 50, MAX_PLATFORMS = 8 };

static const char *source =
	"kernel void heat_source(global float *rod) { rod[get_global_id(0) * 4096] = 100; }\n"
	"kernel void diffuse(global const float *from, global float *to) {\n"
	"	size_t i = get_global_id(0), last = get_global_size(0) - 1;\n"
	"	to[i] = (from[i ? i - 1 : i] + 2 * from[i] + from[min(i + 1, last)]) / 4;\n"
	"}\n";

struct simulation {
	cl_command_queue queue;
	cl_kernel heat_source, diffuse;
	cl_mem rods[2];
};

static void check(cl_int status, const char *what)
{
	if (status != CL_SUCCESS) {
		fprintf(stderr, "heat: %s failed with OpenCL error %d\n", what, status);
		exit(1);
	}
}

static cl_device_id choose_device(void)
{
	cl_platform_id platforms[MAX_PLATFORMS];
	cl_uint count = 0;
	check(clGetPlatformIDs(MAX_PLATFORMS, platforms, &count), "finding a platform");
	const cl_device_type preferred[] = { CL_DEVICE_TYPE_GPU, CL_DEVICE_TYPE_ALL };
	cl_device_id device = NULL;
	for (int type = 0; type < 2; type++) {
		for (cl_uint i = 0; i < count && i < MAX_PLATFORMS; i++) {
			if (clGetDeviceIDs(platforms[i], preferred[type], 1, &device, NULL) ==
			    CL_SUCCESS)
				return device;
		}
	}
	check(CL_DEVICE_NOT_FOUND, "finding a device");
	return device;
}

static void set_up(struct simulation *simulation)
{
	cl_int status;
	cl_device_id device = choose_device();
	cl_context context = clCreateContext(NULL, 1, &device, NULL, NULL, &status);
	check(status, "clCreateContext");
	simulation->queue = clCreateCommandQueueWithProperties(context, device, NULL, &status);
	check(status, "clCreateCommandQueueWithProperties");
	cl_program program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	check(clBuildProgram(program, 1, &device, "", NULL, NULL), "clBuildProgram");
	simulation->heat_source = clCreateKernel(program, "heat_source", NULL);
	simulation->diffuse = clCreateKernel(program, "diffuse", NULL);

	const float cold = 0;
	for (int i = 0; i < 2; i++) {
		simulation->rods[i] = clCreateBuffer(context, CL_MEM_READ_WRITE,
						     CELLS * sizeof(float), NULL, NULL);
		check(clEnqueueFillBuffer(simulation->queue, simulation->rods[i], &cold,
					  sizeof(cold), 0, CELLS * sizeof(float), 0, NULL, NULL),
		      "clEnqueueFillBuffer");
	}
}

static void advance(const struct simulation *simulation)
{
	const size_t sources = CELLS / 4096, cells = CELLS, group = 256;
	clSetKernelArg(simulation->heat_source, 0, sizeof(cl_mem), &simulation->rods[0]);
	check(clEnqueueNDRangeKernel(simulation->queue, simulation->heat_source, 1, NULL, &sources,
				     NULL, 0, NULL, NULL),
	      "launching heat_source");
	for (int step = 0; step < STEPS_PER_ROUND; step++) {
		clSetKernelArg(simulation->diffuse, 0, sizeof(cl_mem), &simulation->rods[step % 2]);
		clSetKernelArg(simulation->diffuse, 1, sizeof(cl_mem),
			       &simulation->rods[1 - step % 2]);
		check(clEnqueueNDRangeKernel(simulation->queue, simulation->diffuse, 1, NULL,
					     &cells, &group, 0, NULL, NULL),
		      "launching diffuse");
	}
	check(clFinish(simulation->queue), "clFinish");
}

static double mean_temperature(const struct simulation *simulation)
{
	static float rod[CELLS];
	check(clEnqueueReadBuffer(simulation->queue, simulation->rods[0], CL_TRUE, 0, sizeof(rod),
				  rod, 0, NULL, NULL),
	      "clEnqueueReadBuffer");
	double sum = 0;
	for (int i = 0; i < CELLS; i++)
		sum += rod[i];
	return sum / CELLS;
}

int main(void)
{
	struct simulation simulation;
	set_up(&simulation);
	double temperature = 0;
	for (int round = 0; round < ROUNDS; round++) {
		advance(&simulation);
		temperature = mean_temperature(&simulation);
	}
	printf("mean temperature: %.3f\n", temperature);
	clReleaseMemObject(simulation.rods[0]);
	clReleaseMemObject(simulation.rods[1]);
}
