/* A stand-in for libascendcl.so. Each function goes down to the one that the real library calls. */
#include "ascend_api.h"

int aclrtSetDevice(int32_t deviceId)
{
	return rtSetDevice(deviceId);
}

int aclrtCreateStream(void **stream)
{
	return rtStreamCreate(stream, 0);
}

int aclrtSynchronizeStream(void *stream)
{
	return rtStreamSynchronize(stream);
}

int aclrtStreamWaitEvent(void *stream, void *event)
{
	return rtStreamWaitEvent(stream, event);
}

int aclrtBinaryGetFunction(void *binHandle, const char *kernelName, void **funcHandle)
{
	return rtsFuncGetByName(binHandle, kernelName, funcHandle);
}

int aclrtBinaryGetFunctionByEntry(void *binHandle, uint64_t funcEntry, void **funcHandle)
{
	return rtsFuncGetByEntry(binHandle, funcEntry, funcHandle);
}

int aclrtBinaryUnLoad(void *binHandle)
{
	return rtBinaryUnLoad(binHandle);
}

int aclrtLaunchKernel(void *funcHandle, uint32_t numBlocks, const void *argsData, size_t argsSize,
		      void *stream)
{
	return rtLaunchKernelByFuncHandleV3(funcHandle, numBlocks, &argsData, stream, NULL);
}

int aclrtLaunchKernelWithHostArgs(void *funcHandle, uint32_t numBlocks, void *stream, void *cfg,
				  void *hostArgs, size_t argsSize, void *placeHolderArray,
				  size_t placeHolderNum)
{
	return rtsLaunchKernelWithHostArgs(funcHandle, numBlocks, stream, cfg, hostArgs, argsSize,
					   placeHolderArray, placeHolderNum);
}

int aclrtMalloc(void **devPtr, size_t size, int policy)
{
	/* The real one pads too, so a trace shows which layer its size came from. */
	return rtMalloc(devPtr, (size + 31) / 32 * 32 + 32, policy, 0);
}

int aclrtMallocHost(void **hostPtr, size_t size)
{
	return rtMallocHost(hostPtr, size, 0);
}

int aclrtFree(void *devPtr)
{
	return rtFree(devPtr);
}

int aclrtFreeHost(void *hostPtr)
{
	return rtFreeHost(hostPtr);
}

static int runtime_kind(int kind)
{
	return kind < ACL_MEMCPY_DEFAULT ? kind : RT_MEMCPY_DEFAULT;
}

int aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count, int kind)
{
	return rtMemcpy(dst, destMax, src, count, runtime_kind(kind));
}

int aclrtMemcpyAsync(void *dst, size_t destMax, const void *src, size_t count, int kind,
		     void *stream)
{
	return rtMemcpyAsync(dst, destMax, src, count, runtime_kind(kind), stream);
}

int aclrtMemsetAsync(void *devPtr, size_t maxCount, int32_t value, size_t count, void *stream)
{
	return rtMemsetAsync(devPtr, maxCount, value, count, stream);
}

int aclmdlRICaptureBegin(void *stream, int mode)
{
	return rtStreamBeginCapture(stream, mode);
}

int aclmdlRICaptureEnd(void *stream, void **modelRI)
{
	return rtStreamEndCapture(stream, modelRI);
}

int aclmdlRICaptureTaskUpdateBegin(void *stream, void *handle)
{
	return 0;
}

int aclmdlRICaptureTaskUpdateEnd(void *stream)
{
	return 0;
}

int aclmdlRIExecuteAsync(void *modelRI, void *stream)
{
	return rtModelExecute(modelRI, stream, 0);
}
