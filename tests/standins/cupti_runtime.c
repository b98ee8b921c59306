/* A stand-in for libcudart above the driver of cupti_driver.c. It takes a CUfunction as a kernel.
 */
#include "cupti_driver.h"

#define RUNTIME_CALL(function, ...)                                                                \
	struct standin_call call = { CUPTI_CB_DOMAIN_RUNTIME_API,                                  \
				     CUPTI_RUNTIME_TRACE_CBID_##function, __VA_ARGS__ };           \
	standin_enter(&call)

cudaError_t cudaLaunchKernel(const void *func, dim3 gridDim, dim3 blockDim, void **args,
			     size_t sharedMem, cudaStream_t stream)
{
	RUNTIME_CALL(cudaLaunchKernel_v7000, true, standin_kernel_name((CUfunction)func));
	return standin_leave(&call, cuLaunchKernel((CUfunction)func, gridDim.x, gridDim.y,
						   gridDim.z, blockDim.x, blockDim.y, blockDim.z,
						   sharedMem, stream, args, NULL));
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
			    cudaStream_t stream)
{
	RUNTIME_CALL(cudaMemcpyAsync_v3020, false);
	return standin_leave(&call, cuMemcpyHtoDAsync((CUdeviceptr)dst, src, count, stream));
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graphExec, cudaStream_t stream)
{
	RUNTIME_CALL(cudaGraphLaunch_v10000, false);
	return standin_leave(&call, cuGraphLaunch(graphExec, stream));
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream)
{
	RUNTIME_CALL(cudaStreamSynchronize_v3020, false);
	return standin_leave(&call, cuStreamSynchronize(stream));
}
