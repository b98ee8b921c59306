/* A stand-in for Ascend's libruntime.so, whose calls succeed without an NPU. */
#include <stdlib.h>
#include <string.h>

#include "ascend_api.h"

enum { OBJECTS = 64 };

/* They hold no names. After rtBinaryUnLoad the same kernel handles are given out again. */
static struct {
	char bytes[512];
} kernels[OBJECTS], others[OBJECTS];
static unsigned int kernels_used, others_used;
static uintptr_t next_address = STANDIN_NPU_BASE;

static int new_kernel(void **handle_out)
{
	*handle_out = &kernels[kernels_used++ % OBJECTS];
	return 0;
}

static int new_object(void **handle_out)
{
	*handle_out = &others[others_used++ % OBJECTS];
	return 0;
}

static int require(const void *handle)
{
	return handle ? 0 : ACL_ERROR_RT_PARAM_INVALID;
}

int rtSetDevice(int32_t devId)
{
	return devId >= 0 && devId < 8 ? 0 : ACL_ERROR_RT_PARAM_INVALID;
}

int rtStreamCreateWithFlags(void **stm, int32_t priority, uint32_t flags)
{
	return new_object(stm);
}

int rtStreamCreate(void **stm, int32_t priority)
{
	return rtStreamCreateWithFlags(stm, priority, 0);
}

int rtStreamSynchronize(void *stm)
{
	return 0;
}

int rtStreamWaitEvent(void *stm, void *evt)
{
	return require(evt);
}

int rtsFuncGetByName(void *binHandle, const char *kernelName, void **funcHandle)
{
	return new_kernel(funcHandle);
}

int rtsFuncGetByEntry(void *binHandle, uint64_t funcEntry, void **funcHandle)
{
	return new_kernel(funcHandle);
}

int rtBinaryUnLoad(void *binHandle)
{
	kernels_used = 0;
	return 0;
}

int rtFunctionRegister(void *binHandle, const void *stubFunc, const char *stubName,
		       const void *kernelInfoExt, uint32_t funcMode)
{
	return require(stubFunc);
}

int rtLaunchKernelByFuncHandleV3(void *funcHandle, uint32_t numBlocks, const void *argsInfo,
				 void *stm, const void *cfgInfo)
{
	return require(funcHandle);
}

int rtsLaunchKernelWithHostArgs(void *funcHandle, uint32_t numBlocks, void *stm, void *cfg,
				void *hostArgs, uint32_t argsSize, void *placeHolderArray,
				uint32_t placeHolderNum)
{
	return require(funcHandle);
}

int rtKernelLaunchWithFlagV2(const void *stubFunc, uint32_t numBlocks, void *argsInfo, void *smDesc,
			     void *stm, uint32_t flags, const void *cfgInfo)
{
	return require(stubFunc);
}

int rtKernelLaunchWithHandleV2(void *hdl, uint64_t tilingKey, uint32_t numBlocks, void *argsInfo,
			       void *smDesc, void *stm, const void *cfgInfo)
{
	return require(hdl);
}

int rtAicpuKernelLaunchExWithArgs(uint32_t kernelType, const char *opName, uint32_t numBlocks,
				  const void *argsInfo, void *smDesc, void *stm, uint32_t flags)
{
	return require(opName);
}

int rtAicpuKernelLaunchWithFlag(const rtKernelLaunchNames_t *launchNames, uint32_t numBlocks,
				const void *argsInfo, void *smDesc, void *stm, uint32_t flags)
{
	return require(launchNames);
}

int rtMalloc(void **devPtr, uint64_t size, uint32_t type, uint16_t moduleId)
{
	if (size > STANDIN_NPU_BYTES)
		return ACL_ERROR_RT_MEMORY_ALLOCATION;
	memcpy(devPtr, &next_address, sizeof(*devPtr));
	next_address += size;
	return 0;
}

int rtMallocHost(void **hostPtr, uint64_t size, uint16_t moduleId)
{
	*hostPtr = malloc(size);
	return *hostPtr ? 0 : ACL_ERROR_RT_MEMORY_ALLOCATION;
}

int rtFree(void *devPtr)
{
	return require(devPtr);
}

int rtFreeHost(void *hostPtr)
{
	free(hostPtr);
	return 0;
}

int rtMemcpy(void *dst, uint64_t destMax, const void *src, uint64_t cnt, int kind)
{
	return cnt <= destMax ? 0 : ACL_ERROR_RT_PARAM_INVALID;
}

int rtMemcpyAsync(void *dst, uint64_t destMax, const void *src, uint64_t cnt, int kind, void *stm)
{
	return cnt <= destMax ? 0 : ACL_ERROR_RT_PARAM_INVALID;
}

int rtMemsetAsync(void *ptr, uint64_t destMax, uint32_t val, uint64_t cnt, void *stm)
{
	return cnt <= destMax ? 0 : ACL_ERROR_RT_PARAM_INVALID;
}

int rtStreamBeginCapture(void *stm, int mode)
{
	return require(stm);
}

int rtStreamEndCapture(void *stm, void **captureMdl)
{
	return new_object(captureMdl);
}

int rtModelCreate(void **mdl, uint32_t flag)
{
	return new_object(mdl);
}

int rtModelBindStream(void *mdl, void *stm, uint32_t flag)
{
	return require(stm);
}

int rtModelUnbindStream(void *mdl, void *stm)
{
	return require(stm);
}

int rtModelExecute(void *mdl, void *stm, uint32_t flag)
{
	return require(mdl);
}
