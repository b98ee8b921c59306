/* Preloaded, it makes an OpenCL program wait for a line at the nth argument that it sets. */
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
