/* The part of Huawei's CANN that the stand-ins have. No distribution carries its headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
	ACL_ERROR_RT_PARAM_INVALID = 107000,
	ACL_ERROR_RT_MEMORY_ALLOCATION = 207001,
	HCCL_E_PTR = 2,
};

enum {
	ACL_MEMCPY_HOST_TO_HOST,
	ACL_MEMCPY_HOST_TO_DEVICE,
	ACL_MEMCPY_DEVICE_TO_HOST,
	ACL_MEMCPY_DEVICE_TO_DEVICE,
	ACL_MEMCPY_DEFAULT,
	RT_MEMCPY_DEFAULT = 8,
};

enum { HCCL_DATA_TYPE_FP16 = 3, HCCL_DATA_TYPE_FP32 = 4, HCCL_DATA_TYPE_BFP16 = 11 };
enum { HCCL_REDUCE_SUM, HCCL_REDUCE_PROD, HCCL_REDUCE_MAX, HCCL_REDUCE_MIN };

typedef struct {
	const char *soName, *kernelName, *opName;
} rtKernelLaunchNames_t;

/* libruntime.so */
int rtSetDevice(int32_t devId);
int rtStreamCreate(void **stm, int32_t priority);
int rtStreamCreateWithFlags(void **stm, int32_t priority, uint32_t flags);
int rtStreamSynchronize(void *stm);
int rtStreamWaitEvent(void *stm, void *evt);
int rtsFuncGetByName(void *binHandle, const char *kernelName, void **funcHandle);
int rtsFuncGetByEntry(void *binHandle, uint64_t funcEntry, void **funcHandle);
int rtBinaryUnLoad(void *binHandle);
int rtFunctionRegister(void *binHandle, const void *stubFunc, const char *stubName,
		       const void *kernelInfoExt, uint32_t funcMode);
int rtLaunchKernelByFuncHandleV3(void *funcHandle, uint32_t numBlocks, const void *argsInfo,
				 void *stm, const void *cfgInfo);
int rtsLaunchKernelWithHostArgs(void *funcHandle, uint32_t numBlocks, void *stm, void *cfg,
				void *hostArgs, uint32_t argsSize, void *placeHolderArray,
				uint32_t placeHolderNum);
int rtKernelLaunchWithFlagV2(const void *stubFunc, uint32_t numBlocks, void *argsInfo, void *smDesc,
			     void *stm, uint32_t flags, const void *cfgInfo);
int rtKernelLaunchWithHandleV2(void *hdl, uint64_t tilingKey, uint32_t numBlocks, void *argsInfo,
			       void *smDesc, void *stm, const void *cfgInfo);
int rtAicpuKernelLaunchExWithArgs(uint32_t kernelType, const char *opName, uint32_t numBlocks,
				  const void *argsInfo, void *smDesc, void *stm, uint32_t flags);
int rtAicpuKernelLaunchWithFlag(const rtKernelLaunchNames_t *launchNames, uint32_t numBlocks,
				const void *argsInfo, void *smDesc, void *stm, uint32_t flags);
int rtMalloc(void **devPtr, uint64_t size, uint32_t type, uint16_t moduleId);
int rtMallocHost(void **hostPtr, uint64_t size, uint16_t moduleId);
int rtFree(void *devPtr);
int rtFreeHost(void *hostPtr);
int rtMemcpy(void *dst, uint64_t destMax, const void *src, uint64_t cnt, int kind);
int rtMemcpyAsync(void *dst, uint64_t destMax, const void *src, uint64_t cnt, int kind, void *stm);
int rtMemsetAsync(void *ptr, uint64_t destMax, uint32_t val, uint64_t cnt, void *stm);
int rtStreamBeginCapture(void *stm, int mode);
int rtStreamEndCapture(void *stm, void **captureMdl);
int rtModelCreate(void **mdl, uint32_t flag);
int rtModelBindStream(void *mdl, void *stm, uint32_t flag);
int rtModelUnbindStream(void *mdl, void *stm);
int rtModelExecute(void *mdl, void *stm, uint32_t flag);

/* libascendcl.so */
int aclrtSetDevice(int32_t deviceId);
int aclrtCreateStream(void **stream);
int aclrtSynchronizeStream(void *stream);
int aclrtStreamWaitEvent(void *stream, void *event);
int aclrtBinaryGetFunction(void *binHandle, const char *kernelName, void **funcHandle);
int aclrtBinaryGetFunctionByEntry(void *binHandle, uint64_t funcEntry, void **funcHandle);
int aclrtBinaryUnLoad(void *binHandle);
int aclrtLaunchKernel(void *funcHandle, uint32_t numBlocks, const void *argsData, size_t argsSize,
		      void *stream);
int aclrtLaunchKernelWithHostArgs(void *funcHandle, uint32_t numBlocks, void *stream, void *cfg,
				  void *hostArgs, size_t argsSize, void *placeHolderArray,
				  size_t placeHolderNum);
int aclrtMalloc(void **devPtr, size_t size, int policy);
int aclrtMallocHost(void **hostPtr, size_t size);
int aclrtFree(void *devPtr);
int aclrtFreeHost(void *hostPtr);
int aclrtMemcpy(void *dst, size_t destMax, const void *src, size_t count, int kind);
int aclrtMemcpyAsync(void *dst, size_t destMax, const void *src, size_t count, int kind,
		     void *stream);
int aclrtMemsetAsync(void *devPtr, size_t maxCount, int32_t value, size_t count, void *stream);
int aclmdlRICaptureBegin(void *stream, int mode);
int aclmdlRICaptureEnd(void *stream, void **modelRI);
int aclmdlRICaptureTaskUpdateBegin(void *stream, void *handle);
int aclmdlRICaptureTaskUpdateEnd(void *stream);
int aclmdlRIExecuteAsync(void *modelRI, void *stream);

/* libopapi.so. The first phase of a real operator takes its tensors before these two. */
#define ASCEND_OPERATOR(name)                                                                      \
	int name##GetWorkspaceSize(uint64_t *workspaceSize, void **executor);                      \
	int name(void *workspace, uint64_t workspaceSize, void *executor, void *stream)

int aclnnInit(const char *configPath);
int aclnnCalculateMatmulWeightSize(const void *tensorShape, uint64_t *weightTensorSize);
ASCEND_OPERATOR(aclnnAdd);
ASCEND_OPERATOR(aclnnMatmul);
ASCEND_OPERATOR(aclnnNonzero);
ASCEND_OPERATOR(aclnnFlashAttentionScore);
ASCEND_OPERATOR(aclnnInnerFlashAttentionScore);

/* libhccl.so */
int HcclCommInitRootInfo(uint32_t nRanks, const void *rootInfo, uint32_t rank, void **comm);
int HcclCommDestroy(void *comm);
int HcclAllReduce(void *sendBuf, void *recvBuf, uint64_t count, int dataType, int op, void *comm,
		  void *stream);
int HcclReduce(void *sendBuf, void *recvBuf, uint64_t count, int dataType, int op, uint32_t root,
	       void *comm, void *stream);
int HcclAllGather(void *sendBuf, void *recvBuf, uint64_t sendCount, int dataType, void *comm,
		  void *stream);
int HcclBroadcast(void *buf, uint64_t count, int dataType, uint32_t root, void *comm, void *stream);
int HcclSend(void *sendBuf, uint64_t count, int dataType, uint32_t destRank, void *comm,
	     void *stream);
int HcclAlltoAllV(const void *sendBuf, const void *sendCounts, const void *sdispls, int sendType,
		  const void *recvBuf, const void *recvCounts, const void *rdispls, int recvType,
		  void *comm, void *stream);
int HcclBarrier(void *comm, void *stream);

#define STANDIN_NPU_BASE 0x12c000000000ULL
#define STANDIN_NPU_BYTES (1ULL << 30)
