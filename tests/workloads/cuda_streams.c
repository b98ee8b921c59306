/*
 * Runs steps on the stand-in CUDA whose streams take time, such as `init kernel=k launch=500 sync`.
 * Durations are in microseconds. The driver prints when each piece of work really runs.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>

#include "standins/cupti_standin.h"
#include "workloads/step_runner.h"

enum { STREAMS = 16, THREADS = 4, NS_PER_US = 1000 };

static CUfunction kernel;
static CUstream streams[STREAMS];
static _Thread_local CUstream stream;
static CUevent event;
static CUgraphExec graph;
static bool uses_runtime;
static CUpti_SubscriberHandle subscriber;

static void init(const char *value)
{
	MUST(cuInit(0));
	MUST(cuEventCreate(&event, 0));
	standin_print_work();
}

static void use_runtime(const char *value)
{
	uses_runtime = true;
}

static void use_device(const char *ordinal)
{
	CUcontext context;
	MUST(cuDevicePrimaryCtxRetain(&context, number_in(ordinal)));
	MUST(cuCtxSetCurrent(context));
}

/* Number 0 is the default stream. */
static void use_stream(const char *value)
{
	long number = number_in(value);
	if (number && !streams[number])
		MUST(cuStreamCreate(&streams[number], CU_STREAM_NON_BLOCKING));
	stream = streams[number];
}

static void use_kernel(const char *symbol)
{
	MUST(cuModuleGetFunction(&kernel, NULL, symbol));
}

/* The value is DURATION, or DURATION-OVERLAP. */
static int try_launch(const char *value, unsigned int grid_x)
{
	char *rest;
	struct standin_kernel_times times = { strtoull(value, &rest, 10) * NS_PER_US };
	times.overlap_ns = -number_in(rest) * NS_PER_US;
	void *parameters[] = { &times };
	if (uses_runtime)
		return cudaLaunchKernel(kernel, (dim3){ grid_x, 3, 4 }, (dim3){ 32, 5, 6 },
					parameters, 0, stream);
	return cuLaunchKernel(kernel, grid_x, 3, 4, 32, 5, 6, 0, stream, parameters, NULL);
}

static void launch(const char *value)
{
	MUST(try_launch(value, 2));
}

static void fail_launch(const char *value)
{
	MUST(!try_launch("1", 0));
}

/* No two of a thread's kernels take the same time. */
static void *launch_many(void *count)
{
	MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
	for (long i = 1; i <= number_in(count); i++) {
		char duration[24];
		snprintf(duration, sizeof(duration), "%ld", i);
		launch(duration);
	}
	MUST(cuStreamSynchronize(stream));
	return NULL;
}

static void launch_on_threads(const char *count)
{
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		MUST(pthread_create(&threads[i], NULL, launch_many, (void *)count));
	for (int i = 0; i < THREADS; i++)
		MUST(pthread_join(threads[i], NULL));
}

static void *launch_once(void *value)
{
	launch(value);
	return NULL;
}

static void launch_from_new_thread(const char *value)
{
	pthread_t thread;
	MUST(pthread_create(&thread, NULL, launch_once, (void *)value));
	MUST(pthread_join(thread, NULL));
}

static void upload(const char *bytes)
{
	if (uses_runtime)
		MUST(cudaMemcpyAsync(NULL, NULL, number_in(bytes), cudaMemcpyHostToDevice, stream));
	else
		MUST(cuMemcpyHtoDAsync(0, NULL, number_in(bytes), stream));
}

static void download(const char *bytes)
{
	MUST(cuMemcpyDtoHAsync(NULL, 0, number_in(bytes), stream));
}

static void copy(const char *bytes)
{
	MUST(cuMemcpyAsync(0, 0, number_in(bytes), stream));
}

static void copy_to_peer(const char *bytes)
{
	MUST(cuMemcpyPeerAsync(0, NULL, 0, NULL, number_in(bytes), stream));
}

static void fill(const char *bytes)
{
	MUST(cuMemsetD8Async(0, 1, number_in(bytes), stream));
}

static void begin_capture(const char *value)
{
	MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static void end_capture(const char *value)
{
	CUgraph captured;
	MUST(cuStreamEndCapture(stream, &captured));
	MUST(cuGraphInstantiateWithFlags(&graph, captured, 0));
}

static void replay(const char *value)
{
	MUST(uses_runtime ? (int)cudaGraphLaunch(graph, stream)
			  : (int)cuGraphLaunch(graph, stream));
}

static void sync_stream(const char *value)
{
	MUST(uses_runtime ? (int)cudaStreamSynchronize(stream) : (int)cuStreamSynchronize(stream));
}

static void sync_device(const char *value)
{
	MUST(cuCtxSynchronize());
}

static void record_event(const char *value)
{
	MUST(cuEventRecord(event, stream));
}

static void sync_event(const char *value)
{
	MUST(cuEventSynchronize(event));
}

static void sleep_for(const char *duration)
{
	usleep(number_in(duration));
}

/* The child finds CUDA unusable, as a real one does, and runs the handlers of exit. */
static void fork_child(const char *value)
{
	pid_t child = fork();
	if (!child) {
		fail_launch("");
		MUST(try_launch("1", 2) != CUDA_ERROR_NOT_INITIALIZED);
		exit(0);
	}
	int status;
	MUST(waitpid(child, &status, 0) != child || status);
}

static void load(const char *path)
{
	MUST(!dlopen(path, RTLD_NOW | RTLD_GLOBAL));
}

/* NULL while no CUPTI is loaded. */
static void *in_cupti(const char *symbol)
{
	void *library = dlopen("libcupti.so.12", RTLD_LAZY | RTLD_NOLOAD)
				?: dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD);
	return library ? dlsym(library, symbol) : NULL;
}

#define IN_CUPTI(function) ((typeof(function) *)in_cupti(#function))

static void print_cupti(const char *value)
{
	struct standin_cupti_state state;
	if (!IN_CUPTI(standin_cupti_state)) {
		dprintf(STDOUT_FILENO, "cupti none\n");
		return;
	}
	IN_CUPTI(standin_cupti_state)(&state);
	dprintf(STDOUT_FILENO,
		"cupti subscribers=%d callbacks=%d activities=%d buffers=%d clocks=%d\n",
		state.subscribers, state.callbacks, state.activities, state.buffers,
		state.clock_registrations);
}

/* Gives up after that long. */
static void await_no_subscriber(const char *duration)
{
	uint64_t deadline_ns = standin_device_ns() + number_in(duration) * NS_PER_US;
	struct standin_cupti_state state = { .subscribers = 1 };
	for (; state.subscribers && standin_device_ns() < deadline_ns; usleep(10000))
		IN_CUPTI(standin_cupti_state)(&state);
}

static void ignore_call(void *userdata, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const void *data)
{
}

static uint64_t read_other_clock(void)
{
	return 3 * standin_device_ns();
}

/* As torch.profiler does, which leaves the CPU's cycle counter behind as CUPTI's clock. */
static void begin_profile(const char *value)
{
	MUST(IN_CUPTI(cuptiSubscribe)(&subscriber, ignore_call, NULL));
	MUST(IN_CUPTI(cuptiActivityRegisterTimestampCallback)(read_other_clock));
	MUST(IN_CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
}

static void end_profile(const char *value)
{
	size_t dropped;
	MUST(IN_CUPTI(cuptiActivityDisable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
	MUST(IN_CUPTI(cuptiActivityGetNumDroppedRecords)(NULL, 0, &dropped));
	MUST(IN_CUPTI(cuptiUnsubscribe)(subscriber));
}

static void drop_records(const char *count)
{
	IN_CUPTI(standin_cupti_drop)(number_in(count));
}

int main(int argc, char **argv)
{
	static const struct step steps[] = {
		{ "init", init },
		{ "runtime", use_runtime },
		{ "device", use_device },
		{ "stream", use_stream },
		{ "kernel", use_kernel },
		{ "launch", launch },
		{ "fail", fail_launch },
		{ "threads", launch_on_threads },
		{ "from_new_thread", launch_from_new_thread },
		{ "upload", upload },
		{ "download", download },
		{ "copy", copy },
		{ "peer", copy_to_peer },
		{ "fill", fill },
		{ "capture", begin_capture },
		{ "instantiate", end_capture },
		{ "replay", replay },
		{ "sync", sync_stream },
		{ "sync_device", sync_device },
		{ "record", record_event },
		{ "sync_event", sync_event },
		{ "sleep", sleep_for },
		{ "fork", fork_child },
		{ "load", load },
		{ "cupti", print_cupti },
		{ "await_no_subscriber", await_no_subscriber },
		{ "profile", begin_profile },
		{ "end_profile", end_profile },
		{ "drop", drop_records },
		{ "ready", wait_for_test },
		{ 0 },
	};
	run_steps(steps, argv + 1);
	return 0;
}
