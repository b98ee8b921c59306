/* A stand-in for libcudart above the stand-in driver: the real one accepts only a real driver. */
#include "cuda_api.h"

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
			     size_t sharedMem, cudaStream_t stream)
{
	const struct standin_runtime_kernel *kernel = func;
	return (cudaError_t)cuLaunchKernel(kernel->function, gridDim.x, gridDim.y, gridDim.z,
					   blockDim.x, blockDim.y, blockDim.z, sharedMem, stream,
					   args, NULL);
}

cudaError_t cudaMemcpy(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind)
{
	cuMemcpyHtoD_v2((CUdeviceptr)dst, src, count);
	return (cudaError_t)cuStreamSynchronize(NULL);
}

/* A tail call, as the loaders and thin wrappers of real runtimes make. */
cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	return (cudaError_t)cuStreamSynchronize(stream);
}

cudaError_t cudaSetDevice(int device)
{
	return device >= 0 && device < STANDIN_DEVICES ? cudaSuccess : cudaErrorInvalidDevice;
}
