/* A stand-in for libnccl, whose collectives launch a kernel on the stand-in driver. */
#include <stdint.h>

#include "cuda_api.h"

struct communicator {
	int rank, ranks;
};

struct unique_id {
	char bytes[128];
};

enum { COMMUNICATORS = 16 };

static struct communicator communicators[COMMUNICATORS];
static int group_depth;

static int launch(CUstream stream)
{
	static CUfunction kernel;
	if (!kernel)
		cuModuleGetFunction(&kernel, NULL, "ncclDevKernel_Generic");
	return group_depth ? 0
			   : (int)cuLaunchKernel(kernel, 2, 1, 1, 640, 1, 1, 0, stream, NULL, NULL);
}

/* The handle of a destroyed one is given out again. */
static struct communicator *create(int rank, int ranks)
{
	struct communicator *comm = communicators;
	while (comm->ranks)
		comm++;
	*comm = (struct communicator){ rank, ranks };
	return comm;
}

int ncclCommInitRank(struct communicator **comm, int nranks, struct unique_id commId, int rank)
{
	*comm = create(rank, nranks);
	return 0;
}

int ncclCommInitAll(struct communicator **comm, int ndev, const int *devlist)
{
	for (int rank = 0; rank < ndev; rank++)
		comm[rank] = create(rank, ndev);
	return 0;
}

int ncclCommDestroy(struct communicator *comm)
{
	comm->ranks = 0;
	return 0;
}

int ncclCommUserRank(const struct communicator *comm, int *rank)
{
	*rank = comm->rank;
	return 0;
}

int ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count, int datatype, int op,
		  struct communicator *comm, CUstream stream)
{
	return launch(stream);
}

int ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count, int datatype, int root,
		  struct communicator *comm, CUstream stream)
{
	return launch(stream);
}

int ncclSend(const void *sendbuff, size_t count, int datatype, int peer, struct communicator *comm,
	     CUstream stream)
{
	return launch(stream);
}

int ncclGroupStart(void)
{
	group_depth++;
	return 0;
}

int ncclGroupEnd(void)
{
	group_depth--;
	return launch(NULL);
}
