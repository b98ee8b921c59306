/* A stand-in for libopapi.so. Its operators launch in the ways that CANN's releases do. */
#include "ascend_api.h"

static char binary[512], event;

/* The executor is the operator's kernel, which is made at the first call and then kept. */
#define FIRST_PHASE(name, make_kernel)                                                             \
	int name##GetWorkspaceSize(uint64_t *workspaceSize, void **executor)                       \
	{                                                                                          \
		static void *kernel;                                                               \
		int status = kernel ? 0 : (make_kernel);                                           \
		*workspaceSize = 1024;                                                             \
		*executor = kernel;                                                                \
		return status;                                                                     \
	}

FIRST_PHASE(aclnnAdd, aclrtBinaryGetFunction(binary, "Add_fp16_high_performance", &kernel))
FIRST_PHASE(aclnnMatmul, aclrtBinaryGetFunctionByEntry(binary, 10001, &kernel))
FIRST_PHASE(aclnnNonzero, 0)
FIRST_PHASE(aclnnInnerFlashAttentionScore, 0)
FIRST_PHASE(aclnnFlashAttentionScore, 0)

int aclnnAdd(void *workspace, uint64_t workspaceSize, void *executor, void *stream)
{
	return aclrtLaunchKernelWithHostArgs(executor, 8, stream, NULL, NULL, 0, NULL, 0);
}

/* Two kernels that never had names, and other work between them. */
int aclnnMatmul(void *workspace, uint64_t workspaceSize, void *executor, void *stream)
{
	aclrtLaunchKernelWithHostArgs(executor, 20, stream, NULL, NULL, 0, NULL, 0);
	aclrtStreamWaitEvent(stream, &event);
	return rtKernelLaunchWithHandleV2(binary, 10002, 24, NULL, NULL, stream, NULL);
}

int aclnnNonzero(void *workspace, uint64_t workspaceSize, void *executor, void *stream)
{
	rtAicpuKernelLaunchExWithArgs(2, "NonZero", 1, NULL, NULL, stream, 0);
	return aclrtSynchronizeStream(stream);
}

int aclnnInnerFlashAttentionScore(void *workspace, uint64_t workspaceSize, void *executor,
				  void *stream)
{
	return rtKernelLaunchWithHandleV2(binary, 10003, 48, NULL, NULL, stream, NULL);
}

int aclnnFlashAttentionScore(void *workspace, uint64_t workspaceSize, void *executor, void *stream)
{
	return aclnnInnerFlashAttentionScore(workspace, workspaceSize, executor, stream);
}

/* These two have the prefix, and are no operators. */
int aclnnInit(const char *configPath)
{
	return 0;
}

int aclnnCalculateMatmulWeightSize(const void *tensorShape, uint64_t *weightTensorSize)
{
	*weightTensorSize = 256;
	return 0;
}
