/*
 * Preloaded, it makes an OpenCL program wait for a line at the nth argument that it sets. It also
 * makes the device look small, so that a benchmark is soon over.
 */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <CL/cl.h>

cl_int clSetKernelArg(cl_kernel kernel, cl_uint arg_index, size_t arg_size, const void *arg_value)
{
	static long calls;
	const char *hold_at = getenv("HOLD_AT_ARGUMENT");
	if (hold_at && ++calls == strtol(hold_at, NULL, 10)) {
		printf("\nready %d\n", getpid());
		if (fflush(stdout) || getchar() == EOF)
			exit(1);
	}
	__typeof__(&clSetKernelArg) next = dlsym(RTLD_NEXT, "clSetKernelArg");
	return next(kernel, arg_index, arg_size, arg_value);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info param_name, size_t param_value_size,
		       void *param_value, size_t *param_value_size_ret)
{
	__typeof__(&clGetDeviceInfo) next = dlsym(RTLD_NEXT, "clGetDeviceInfo");
	cl_int result =
		next(device, param_name, param_value_size, param_value, param_value_size_ret);
	if (result == CL_SUCCESS && param_name == CL_DEVICE_MAX_MEM_ALLOC_SIZE && param_value)
		*(cl_ulong *)param_value = 16 << 20;
	return result;
}
