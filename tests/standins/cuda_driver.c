/* A stand-in for libcuda.so.1, whose calls succeed without a GPU. */
#include "cuda_api.h"

enum { HANDLES = 64 };

/* After cuModuleUnload the same handles are given out again, as a real allocator would. */
static char handles[HANDLES];
static unsigned int handles_used;
static _Atomic CUdeviceptr allocations;
static void (*wait_hook)(void);

static void *new_handle(void)
{
	return &handles[handles_used++ % HANDLES];
}

void standin_set_wait_hook(void (*hook)(void))
{
	wait_hook = hook;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	*hfunc = new_handle();
	return CUDA_SUCCESS;
}

CUresult cuModuleEnumerateFunctions(CUfunction *functions, unsigned int numFunctions, CUmodule mod)
{
	for (unsigned int i = 0; i < numFunctions; i++)
		functions[i] = new_handle();
	return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod)
{
	handles_used = 0;
	return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel *pKernel, CUlibrary library, const char *name)
{
	*pKernel = new_handle();
	return CUDA_SUCCESS;
}

CUresult cuKernelGetFunction(CUfunction *pFunc, CUkernel kernel)
{
	*pFunc = new_handle();
	return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
			unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
			unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
			void **kernelParams, void **extra)
{
	return f ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuMemAlloc_v2(CUdeviceptr *dptr, size_t bytesize)
{
	if (bytesize > STANDIN_DEVICE_BYTES)
		return CUDA_ERROR_OUT_OF_MEMORY;
	*dptr = STANDIN_DEVICE_BASE + 256 * allocations++;
	return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr dptr)
{
	return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount)
{
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	if (wait_hook)
		wait_hook();
	return CUDA_SUCCESS;
}
