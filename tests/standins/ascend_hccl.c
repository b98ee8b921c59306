/* A stand-in for libhccl.so. A collective is one kernel on the NPU's own CPU. */
#include "ascend_api.h"

/* A communicator that is made after another was destroyed has the same address. */
static char communicators[8];
static unsigned int communicators_used;

static int run(const char *kernel, void *comm, void *stream)
{
	rtKernelLaunchNames_t names = { "libccl_kernel.so", kernel, "HcclAicpuOp" };
	return comm ? rtAicpuKernelLaunchWithFlag(&names, 1, NULL, NULL, stream, 0) : HCCL_E_PTR;
}

int HcclCommInitRootInfo(uint32_t nRanks, const void *rootInfo, uint32_t rank, void **comm)
{
	*comm = &communicators[communicators_used++ % sizeof(communicators)];
	return 0;
}

int HcclCommDestroy(void *comm)
{
	communicators_used--;
	return 0;
}

int HcclAllReduce(void *sendBuf, void *recvBuf, uint64_t count, int dataType, int op, void *comm,
		  void *stream)
{
	return run("RunAllReduce", comm, stream);
}

int HcclReduce(void *sendBuf, void *recvBuf, uint64_t count, int dataType, int op, uint32_t root,
	       void *comm, void *stream)
{
	return run("RunReduce", comm, stream);
}

int HcclAllGather(void *sendBuf, void *recvBuf, uint64_t sendCount, int dataType, void *comm,
		  void *stream)
{
	return run("RunAllGather", comm, stream);
}

int HcclBroadcast(void *buf, uint64_t count, int dataType, uint32_t root, void *comm, void *stream)
{
	return run("RunBroadcast", comm, stream);
}

int HcclSend(void *sendBuf, uint64_t count, int dataType, uint32_t destRank, void *comm,
	     void *stream)
{
	return run("RunSend", comm, stream);
}

int HcclAlltoAllV(const void *sendBuf, const void *sendCounts, const void *sdispls, int sendType,
		  const void *recvBuf, const void *recvCounts, const void *rdispls, int recvType,
		  void *comm, void *stream)
{
	return run("RunAlltoAllV", comm, stream);
}

/* One collective made of another, which must count once. */
int HcclBarrier(void *comm, void *stream)
{
	return HcclAllReduce(NULL, NULL, 8, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_SUM, comm, stream);
}
