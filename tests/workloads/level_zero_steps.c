/* Runs the steps on its command line against the real Level Zero loader. */
#include <dlfcn.h>
#include <level_zero/ze_api.h>
#include <pthread.h>
#include <unistd.h>

#include "workloads/step_runner.h"

enum { MAX_LISTS = 8, MAX_KERNELS = 8 };

static ze_command_queue_handle_t queue;
/* Steps use the latest list, and the latest kernel unless `choose` says otherwise. */
static ze_command_list_handle_t lists[MAX_LISTS];
static ze_kernel_handle_t kernels[MAX_KERNELS], kernel;
static unsigned int list_count, kernel_count;
static void *memory;

static ze_command_list_handle_t latest_list(void)
{
	return lists[list_count - 1];
}

/* For functions that are newer than the loader that this is linked with. */
static void *newer(const char *name)
{
	void *function = dlsym(RTLD_DEFAULT, name);
	must_succeed(!function, name);
	return function;
}

static void create_list(const char *value)
{
	MUST(zeCommandListCreate(NULL, NULL, &(ze_command_list_desc_t){ 0 }, &lists[list_count++]));
}

static void create_immediate_list(const char *value)
{
	MUST(zeCommandListCreateImmediate(NULL, NULL, &(ze_command_queue_desc_t){ 0 },
					  &lists[list_count++]));
}

static void clone_list(const char *value)
{
	ze_result_t (*clone)(void *, void *) = newer("zeCommandListCreateCloneExp");
	MUST(clone(latest_list(), &lists[list_count]));
	list_count++;
}

static void reset_list(const char *value)
{
	MUST(zeCommandListReset(latest_list()));
}

static void destroy_list(const char *value)
{
	MUST(zeCommandListDestroy(lists[--list_count]));
}

static void create_kernel(const char *name)
{
	MUST(zeKernelCreate(NULL, &(ze_kernel_desc_t){ .pKernelName = name }, &kernel));
	kernels[kernel_count++] = kernel;
}

static void choose_kernel(const char *index)
{
	kernel = kernels[number_in(index)];
}

static void ask_for_name(const char *value)
{
	char name[64];
	size_t size = 0;
	MUST(zeKernelGetName(kernel, &size, NULL));
	MUST(zeKernelGetName(kernel, &size, name));
}

static void set_group_size(const char *x)
{
	zeKernelSetGroupSize(kernel, number_in(x), 2, 1);
}

static void launch(const char *value)
{
	for (long i = 0; i < number_in(value); i++)
		MUST(zeCommandListAppendLaunchKernel(
			latest_list(), kernel, &(ze_group_count_t){ 5, 6, 7 }, NULL, 0, NULL));
}

static void launch_with_wild_grid(const char *value)
{
	MUST(zeCommandListAppendLaunchKernel(latest_list(), kernel, (void *)8, NULL, 0, NULL));
}

/* All lists at once. */
static void execute(const char *value)
{
	for (unsigned int i = 0; i < list_count; i++)
		MUST(zeCommandListClose(lists[i]));
	for (long i = 0; i < number_in(value); i++)
		MUST(zeCommandQueueExecuteCommandLists(queue, list_count, lists, NULL));
	MUST(zeCommandQueueSynchronize(queue, UINT64_MAX));
}

static void *run_execute(void *value)
{
	MUST(zeCommandQueueExecuteCommandLists(queue, list_count, lists, NULL));
	return NULL;
}

static void execute_in_thread(const char *value)
{
	pthread_t thread;
	MUST(zeCommandListClose(latest_list()));
	MUST(pthread_create(&thread, NULL, run_execute, NULL));
	MUST(pthread_join(thread, NULL));
}

static void rest(const char *value)
{
	MUST(usleep(number_in(value) * 1000));
}

/* The latest list is immediate, and runs all the others. */
static void execute_on_list(const char *value)
{
	ze_result_t (*append)(void *, uint32_t, void *, void *, uint32_t, void *) =
		newer("zeCommandListImmediateAppendCommandListsExp");
	for (long i = 0; i < number_in(value); i++)
		MUST(append(latest_list(), list_count - 1, lists, NULL, 0, NULL));
}

/* Three launches on an immediate list. */
static void capture_and_replay(const char *value)
{
	ze_result_t (*begin)(void *, void *) = newer("zeCommandListBeginGraphCaptureExt");
	ze_result_t (*end)(void *, void *, void **) = newer("zeCommandListEndGraphCaptureExt");
	ze_result_t (*instantiate)(void *, void *, void **) = newer("zeGraphInstantiateExt");
	ze_result_t (*append)(void *, void *, void *, void *, uint32_t, void *) =
		newer("zeCommandListAppendGraphExt");
	void *graph, *executable;
	MUST(begin(latest_list(), NULL));
	launch("3");
	MUST(end(latest_list(), NULL, &graph));
	MUST(instantiate(graph, NULL, &executable));
	for (long i = 0; i < number_in(value); i++)
		MUST(append(latest_list(), executable, NULL, NULL, 0, NULL));
}

static void copy(const char *bytes)
{
	MUST(zeCommandListAppendMemoryCopy(latest_list(), memory, memory, number_in(bytes), NULL, 0,
					   NULL));
}

static void copy_region(const char *depth)
{
	ze_copy_region_t region = { 1, 2, 3, 100, 10, number_in(depth) };
	MUST(zeCommandListAppendMemoryCopyRegion(latest_list(), memory, &region, 128, 0, memory,
						 &region, 128, 0, NULL, 0, NULL));
}

static void allocate_on_device(const char *bytes)
{
	zeMemAllocDevice(NULL, NULL, number_in(bytes), 64, NULL, &memory);
}

static void allocate_shared(const char *bytes)
{
	MUST(zeMemAllocShared(NULL, NULL, NULL, number_in(bytes), 64, NULL, &memory));
}

static void allocate_on_host(const char *bytes)
{
	MUST(zeMemAllocHost(NULL, NULL, number_in(bytes), 64, &memory));
}

static void release(const char *value)
{
	MUST(zeMemFree(NULL, memory));
}

int main(int argc, char **argv)
{
	static const struct step steps[] = {
		{ "ready", wait_for_test },
		{ "list", create_list },
		{ "immediate", create_immediate_list },
		{ "clone", clone_list },
		{ "reset", reset_list },
		{ "destroy", destroy_list },
		{ "kernel", create_kernel },
		{ "choose", choose_kernel },
		{ "ask-name", ask_for_name },
		{ "group", set_group_size },
		{ "launch", launch },
		{ "wild-grid", launch_with_wild_grid },
		{ "execute", execute },
		{ "execute-in-thread", execute_in_thread },
		{ "sleep", rest },
		{ "execute-on-list", execute_on_list },
		{ "graph", capture_and_replay },
		{ "copy", copy },
		{ "copy-region", copy_region },
		{ "device-memory", allocate_on_device },
		{ "shared-memory", allocate_shared },
		{ "host-memory", allocate_on_host },
		{ "free", release },
		{ 0 },
	};
	MUST(zeInit(0));
	MUST(zeCommandQueueCreate(NULL, NULL, &(ze_command_queue_desc_t){ 0 }, &queue));
	run_steps(steps, argv + 1);
}
