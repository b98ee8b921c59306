/* Runs the steps on its command line against the Ascend stand-ins. */
#include "standins/ascend_api.h"
#include "workloads/step_runner.h"

#define RUN_OPERATOR(name) run_operator(name##GetWorkspaceSize, name)

static void *stream, *kernel, *model, *communicator, *memory;

static void set_device(const char *value)
{
	MUST(aclrtSetDevice((int)number_in(value)));
}

static void create_stream(const char *value)
{
	MUST(aclrtCreateStream(&stream));
}

static void create_kernel(const char *name)
{
	MUST(*name ? aclrtBinaryGetFunction(NULL, name, &kernel)
		   : aclrtBinaryGetFunctionByEntry(NULL, 1, &kernel));
}

static void unload(const char *value)
{
	MUST(aclrtBinaryUnLoad(NULL));
}

static void launch(const char *value)
{
	for (long i = 0; i < number_in(value); i++)
		MUST(aclrtLaunchKernel(kernel, 40, NULL, 0, stream));
}

/* As libraries do that skip the upper layer. */
static void launch_directly(const char *name)
{
	static char stub;
	MUST(rtFunctionRegister(NULL, &stub, name, name, 0));
	MUST(rtKernelLaunchWithFlagV2(&stub, 7, NULL, NULL, stream, 0, NULL));
	MUST(rtsLaunchKernelWithHostArgs(kernel, 9, stream, NULL, NULL, 0, NULL, 0));
}

static void launch_with_wild_names(const char *value)
{
	rtKernelLaunchNames_t names = { .kernelName = (const char *)8 };
	MUST(rtAicpuKernelLaunchExWithArgs(2, names.kernelName, 1, NULL, NULL, stream, 0));
	MUST(rtAicpuKernelLaunchWithFlag(&names, 2, NULL, NULL, stream, 0));
	MUST(rtAicpuKernelLaunchWithFlag((const void *)8, 3, NULL, NULL, stream, 0));
}

static void run_operator(int (*plan)(uint64_t *, void **),
			 int (*run)(void *, uint64_t, void *, void *))
{
	uint64_t workspace_bytes;
	void *executor;
	MUST(plan(&workspace_bytes, &executor));
	MUST(run(NULL, workspace_bytes, executor, stream));
}

static void run_operators(const char *value)
{
	uint64_t weight_bytes;
	MUST(aclnnInit(NULL));
	MUST(aclnnCalculateMatmulWeightSize(NULL, &weight_bytes));
	for (long i = 0; i < number_in(value); i++) {
		RUN_OPERATOR(aclnnAdd);
		RUN_OPERATOR(aclnnMatmul);
		RUN_OPERATOR(aclnnNonzero);
		RUN_OPERATOR(aclnnFlashAttentionScore);
	}
}

static void copy(const char *kind)
{
	MUST(aclrtMemcpy(NULL, 4096, NULL, 100, (int)number_in(kind)));
	MUST(aclrtMemcpyAsync(NULL, 4096, NULL, 200, (int)number_in(kind), stream));
}

static void copy_directly(const char *kind)
{
	MUST(rtMemcpyAsync(NULL, 4096, NULL, 300, (int)number_in(kind), stream));
}

static void fill(const char *value)
{
	MUST(aclrtMemsetAsync(NULL, 4096, 1, number_in(value), stream));
}

static void allocate(const char *value)
{
	aclrtMalloc(&memory, number_in(value), 0);
}

static void release(const char *value)
{
	MUST(aclrtFree(memory));
}

static void use_host_memory(const char *value)
{
	void *pinned;
	MUST(aclrtMallocHost(&pinned, number_in(value)));
	MUST(aclrtFreeHost(pinned));
}

static void synchronize(const char *value)
{
	MUST(aclrtSynchronizeStream(stream));
}

static void begin_capture(const char *value)
{
	MUST(aclmdlRICaptureBegin(stream, 0));
}

static void end_capture(const char *value)
{
	MUST(aclmdlRICaptureEnd(stream, &model));
}

static void bind_to_model(const char *value)
{
	MUST(rtModelCreate(&model, 0));
	MUST(rtModelBindStream(model, stream, 0));
}

static void unbind(const char *value)
{
	MUST(rtModelUnbindStream(model, stream));
}

static void update_model(const char *value)
{
	MUST(aclmdlRICaptureTaskUpdateBegin(stream, NULL));
	launch("1");
	MUST(aclmdlRICaptureTaskUpdateEnd(stream));
}

static void replay(const char *value)
{
	for (long i = 0; i < number_in(value); i++)
		MUST(aclmdlRIExecuteAsync(model, stream));
}

static void join_as_rank(const char *rank)
{
	MUST(HcclCommInitRootInfo(8, NULL, number_in(rank), &communicator));
}

static void leave(const char *value)
{
	MUST(HcclCommDestroy(communicator));
}

static void all_reduce(const char *type)
{
	MUST(HcclAllReduce(NULL, NULL, 1000, (int)number_in(type), HCCL_REDUCE_SUM, communicator,
			   stream));
}

static void other_collectives(const char *value)
{
	MUST(HcclReduce(NULL, NULL, 10, HCCL_DATA_TYPE_FP32, HCCL_REDUCE_MAX, 5, communicator,
			stream));
	MUST(HcclAllGather(NULL, NULL, 20, HCCL_DATA_TYPE_FP16, communicator, stream));
	MUST(HcclBroadcast(NULL, 30, HCCL_DATA_TYPE_BFP16, 6, communicator, stream));
	MUST(HcclAlltoAllV(NULL, NULL, NULL, HCCL_DATA_TYPE_FP16, NULL, NULL, NULL,
			   HCCL_DATA_TYPE_FP16, communicator, stream));
	MUST(HcclBarrier(communicator, stream));
	MUST(HcclSend(NULL, 40, HCCL_DATA_TYPE_FP32, 7, communicator, stream));
}

int main(int argc, char **argv)
{
	static const struct step steps[] = {
		{ "ready", wait_for_test },
		{ "device", set_device },
		{ "stream", create_stream },
		{ "kernel", create_kernel },
		{ "unload", unload },
		{ "launch", launch },
		{ "launch-directly", launch_directly },
		{ "wild-names", launch_with_wild_names },
		{ "operators", run_operators },
		{ "copy", copy },
		{ "copy-directly", copy_directly },
		{ "fill", fill },
		{ "allocate", allocate },
		{ "free", release },
		{ "host-memory", use_host_memory },
		{ "sync", synchronize },
		{ "begin-capture", begin_capture },
		{ "end-capture", end_capture },
		{ "bind", bind_to_model },
		{ "unbind", unbind },
		{ "update", update_model },
		{ "replay", replay },
		{ "rank", join_as_rank },
		{ "leave", leave },
		{ "all-reduce", all_reduce },
		{ "collectives", other_collectives },
		{ 0 },
	};
	run_steps(steps, argv + 1);
}
