// Throws from the callbacks that OpenCL runs on the calling thread, and catches outside the call.
#include <cstdio>
#include <cstring>
#include <sys/wait.h>
#include <unistd.h>

#include <CL/cl.h>

static cl_context context;
static cl_device_id device;

template <typename Call> static void expect_throw(const char *name, Call call)
{
	try {
		call();
		printf("%s returned\n", name);
	} catch (int) {
		printf("%s threw\n", name);
	}
}

static void build()
{
	const char *source = "kernel void nothing() {}";
	cl_program program = clCreateProgramWithSource(context, 1, &source, nullptr, nullptr);
	clBuildProgram(
		program, 0, nullptr, "", [](cl_program, void *) { throw 1; }, nullptr);
}

static void release()
{
	cl_mem buffer = clCreateBuffer(context, CL_MEM_READ_WRITE, 64, nullptr, nullptr);
	clSetMemObjectDestructorCallback(
		buffer, [](cl_mem, void *) { throw 1; }, nullptr);
	clReleaseMemObject(buffer);
}

static void native_kernel()
{
	cl_command_queue queue =
		clCreateCommandQueueWithProperties(context, device, nullptr, nullptr);
	clEnqueueNativeKernel(
		queue, [](void *) { throw 1; }, nullptr, 0, 0, nullptr, nullptr, 0, nullptr,
		nullptr);
}

int main(int argc, char **argv)
{
	setvbuf(stdout, nullptr, _IONBF, 0);
	cl_platform_id platform;
	clGetPlatformIDs(1, &platform, nullptr);
	clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &device, nullptr);
	context = clCreateContext(nullptr, 1, &device, nullptr, nullptr, nullptr);

	// A child starts with its parent's breakpoints, and with no links of its own.
	if (argc > 1 && !strcmp(argv[1], "in-child") && fork()) {
		int status = 0;
		wait(&status);
		_exit(status != 0);
	}
	expect_throw("release", release);
	expect_throw("build", build);
	expect_throw("native kernel", native_kernel);
	// The exceptions have left the runtime's locks held, so its clean-up could hang.
	_exit(0);
}
