/*
 * A stand-in for libcuda.so.1 that loads an injection, and whose streams run on the clock.
 *
 * $STANDIN_DEVICES has the start of each device's UUID and its bus, as in "0:3b 1:3c".
 * $STANDIN_DRIVER_VERSION is such as 12090. With $STANDIN_OWN_IDS, an upload does not share the
 * correlation id of the runtime's call around it. A copy's record has a field for each.
 */
#include "cupti_driver.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DRIVER_CALL(function, ...)                                                                 \
	struct standin_call call = { CUPTI_CB_DOMAIN_DRIVER_API,                                   \
				     CUPTI_DRIVER_TRACE_CBID_##function, __VA_ARGS__ };            \
	standin_enter(&call)

enum { MAX_DEVICES = 4, MAX_STREAMS = 64, MAX_KERNELS = 256, MAX_NODES = 16 };
enum { FIRST_STREAM_ID = 7, FIRST_KERNEL_HANDLE = 0x1000, LATENCY_NS = 5000 };

struct CUctx_st {
	uint32_t uuid_start, bus;
};

/* It serves as its own executable graph. */
struct CUgraph_st {
	uint32_t id, count;
	struct standin_work nodes[MAX_NODES];
};

struct CUstream_st {
	uint32_t device;
	uint64_t busy_until_ns;
	CUgraph capture;
};

struct CUevent_st {
	uint64_t time_ns;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st devices[MAX_DEVICES];
/* The first are the devices' default streams. */
static struct CUstream_st streams[MAX_STREAMS];
static const char *kernel_names[MAX_KERNELS];
static _Atomic uint32_t device_count, stream_count = MAX_DEVICES, kernel_count, graph_count;
static _Atomic uint32_t last_correlation;
static const struct standin_tool *_Atomic attached_tool;
static _Atomic bool is_started;
static bool has_own_ids, prints_work;
static _Thread_local uint32_t current_device, runtime_correlation;

void standin_attach_tool(const struct standin_tool *tool)
{
	attached_tool = tool;
}

void standin_print_work(void)
{
	prints_work = true;
}

void standin_enter(struct standin_call *call)
{
	const struct standin_tool *tool = attached_tool;
	if (!tool)
		return;
	bool has_own_id = has_own_ids && call->id == CUPTI_DRIVER_TRACE_CBID_cuMemcpyHtoDAsync_v2;
	call->correlation =
		runtime_correlation && !has_own_id ? runtime_correlation : ++last_correlation;
	if (call->domain == CUPTI_CB_DOMAIN_RUNTIME_API)
		runtime_correlation = call->correlation;
	tool->on_call(call, CUPTI_API_ENTER);
}

int standin_leave(struct standin_call *call, int result)
{
	if (!call->correlation)
		return result;
	call->result = result;
	attached_tool->on_call(call, CUPTI_API_EXIT);
	if (call->domain == CUPTI_CB_DOMAIN_RUNTIME_API)
		runtime_correlation = 0;
	return result;
}

static void find_devices(void)
{
	char *at = getenv("STANDIN_DEVICES") ?: "0:3b 1:3c";
	for (; *at && device_count < MAX_DEVICES; device_count++) {
		devices[device_count].uuid_start = strtoul(at, &at, 16);
		devices[device_count].bus = strtoul(at + 1, &at, 16);
		streams[device_count].device = device_count;
	}
}

static void forget_start(void)
{
	is_started = false;
}

static void start(void)
{
	const char *path = getenv("CUDA_INJECTION64_PATH");
	void *injection = path ? dlopen(path, RTLD_LAZY) : NULL;
	int (*initialize)(void) = injection ? dlsym(injection, "InitializeInjection") : NULL;
	if (initialize)
		initialize();
	has_own_ids = getenv("STANDIN_OWN_IDS");
	find_devices();
	/* A forked child cannot use CUDA. */
	pthread_atfork(NULL, NULL, forget_start);
	is_started = true;
}

CUresult cuInit(unsigned int Flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start);
	return is_started ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuDriverGetVersion(int *driverVersion)
{
	const char *version = getenv("STANDIN_DRIVER_VERSION");
	*driverVersion = version ? (int)strtol(version, NULL, 10) : CUDA_VERSION;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count)
{
	if (!is_started)
		return CUDA_ERROR_NOT_INITIALIZED;
	*count = (int)device_count;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev)
{
	snprintf(name, len, "Stand-in GPU");
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *pciBusId, int len, CUdevice dev)
{
	snprintf(pciBusId, len, "0000:%02X:00.0", devices[dev].bus);
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice dev)
{
	uint32_t start = htobe32(devices[dev].uuid_start);
	*uuid = (CUuuid){ "....\x11\x11\x22\x22\x33\x33\x44\x44\x55\x55\x66\x66" };
	memcpy(uuid->bytes, &start, sizeof(start));
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev)
{
	*pctx = &devices[dev];
	return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext ctx)
{
	current_device = ctx - devices;
	return CUDA_SUCCESS;
}

/* The handle leads to no memory, so only CUPTI can tell the name later. */
CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name)
{
	uintptr_t index = kernel_count++;
	if (index >= MAX_KERNELS)
		return CUDA_ERROR_OUT_OF_MEMORY;
	kernel_names[index] = strdup(name);
	*hfunc = (CUfunction)(FIRST_KERNEL_HANDLE + index * sizeof(void *));
	return CUDA_SUCCESS;
}

const char *standin_kernel_name(CUfunction function)
{
	uintptr_t index = ((uintptr_t)function - FIRST_KERNEL_HANDLE) / sizeof(void *);
	return index < MAX_KERNELS ? kernel_names[index] : NULL;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned int Flags)
{
	uint32_t index = stream_count++;
	if (index >= MAX_STREAMS)
		abort();
	streams[index].device = current_device;
	*phStream = &streams[index];
	return CUDA_SUCCESS;
}

static CUstream stream_of(CUstream handle)
{
	return handle ? handle : &streams[current_device];
}

static void run(const struct standin_call *call, CUstream stream, struct standin_work *work)
{
	uint64_t soonest_ns = standin_device_ns() + LATENCY_NS;
	pthread_mutex_lock(&lock);
	work->start_ns = stream->busy_until_ns > soonest_ns + work->times.overlap_ns
				 ? stream->busy_until_ns - work->times.overlap_ns
				 : soonest_ns;
	work->end_ns = work->start_ns + work->times.duration_ns;
	if (stream->busy_until_ns < work->end_ns)
		stream->busy_until_ns = work->end_ns;
	pthread_mutex_unlock(&lock);
	work->device = stream->device;
	work->stream = FIRST_STREAM_ID + (stream - streams);
	work->correlation = call->correlation;
	if (call->correlation) {
		work->runtime_correlation = runtime_correlation;
		attached_tool->on_work(work);
	}
	if (prints_work)
		dprintf(STDOUT_FILENO, "ran %u %u %" PRIu64 " %" PRIu64 "\n", work->device,
			work->stream, work->start_ns, work->end_ns);
}

static CUresult submit(struct standin_call *call, CUstream handle, struct standin_work *work)
{
	CUstream stream = stream_of(handle);
	if (!is_started)
		return standin_leave(call, CUDA_ERROR_NOT_INITIALIZED);
	if (!stream->capture)
		run(call, stream, work);
	else if (stream->capture->count < MAX_NODES)
		stream->capture->nodes[stream->capture->count++] = *work;
	else
		abort();
	return standin_leave(call, CUDA_SUCCESS);
}

CUresult cuLaunchKernel(CUfunction f, unsigned int gridDimX, unsigned int gridDimY,
			unsigned int gridDimZ, unsigned int blockDimX, unsigned int blockDimY,
			unsigned int blockDimZ, unsigned int sharedMemBytes, CUstream hStream,
			void **kernelParams, void **extra)
{
	DRIVER_CALL(cuLaunchKernel, true, standin_kernel_name(f));
	if (!call.symbol || !gridDimX)
		return standin_leave(&call, CUDA_ERROR_INVALID_VALUE);
	struct standin_work work = { CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = call.symbol,
				     .grid = { gridDimX, gridDimY, gridDimZ },
				     .block = { blockDimX, blockDimY, blockDimZ } };
	if (kernelParams)
		work.times = *(struct standin_kernel_times *)kernelParams[0];
	return submit(&call, hStream, &work);
}

static CUresult transfer(struct standin_call *call, CUstream stream, CUpti_ActivityKind kind,
			 CUpti_ActivityMemcpyKind direction, size_t bytes)
{
	struct standin_work work = { kind, direction, .bytes = bytes, .times = { bytes } };
	return bytes ? submit(call, stream, &work) : (CUresult)standin_leave(call, CUDA_SUCCESS);
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
			   CUstream hStream)
{
	DRIVER_CALL(cuMemcpyHtoDAsync_v2, false);
	return transfer(&call, hStream, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_HTOD,
			ByteCount);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount, CUstream hStream)
{
	DRIVER_CALL(cuMemcpyDtoHAsync_v2, false);
	return transfer(&call, hStream, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
			ByteCount);
}

/* Only the driver knows where these addresses are. */
CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t ByteCount, CUstream hStream)
{
	DRIVER_CALL(cuMemcpyAsync, false);
	return transfer(&call, hStream, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
			ByteCount);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr dstDevice, CUcontext dstContext, CUdeviceptr srcDevice,
			   CUcontext srcContext, size_t ByteCount, CUstream hStream)
{
	DRIVER_CALL(cuMemcpyPeerAsync, false);
	return transfer(&call, hStream, CUPTI_ACTIVITY_KIND_MEMCPY2,
			CUPTI_ACTIVITY_MEMCPY_KIND_PTOP, ByteCount);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream)
{
	DRIVER_CALL(cuMemsetD8Async, false);
	return transfer(&call, hStream, CUPTI_ACTIVITY_KIND_MEMSET,
			CUPTI_ACTIVITY_MEMCPY_KIND_UNKNOWN, N);
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
	hStream->capture = calloc(1, sizeof(*hStream->capture));
	hStream->capture->id = ++graph_count;
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
	*phGraph = hStream->capture;
	hStream->capture = NULL;
	return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
				     unsigned long long flags)
{
	*phGraphExec = memcpy(malloc(sizeof(*hGraph)), hGraph, sizeof(*hGraph));
	return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
	DRIVER_CALL(cuGraphLaunch, false);
	const struct CUgraph_st *graph = (CUgraph)hGraphExec;
	for (uint32_t i = 0; i < graph->count; i++) {
		struct standin_work work = graph->nodes[i];
		work.graph = graph->id;
		run(&call, stream_of(hStream), &work);
	}
	return standin_leave(&call, CUDA_SUCCESS);
}

static CUresult wait_until(struct standin_call *call, uint64_t time_ns)
{
	struct timespec end = { time_ns / 1000000000, time_ns % 1000000000 };
	while (clock_nanosleep(CLOCK_BOOTTIME, TIMER_ABSTIME, &end, NULL))
		continue;
	return standin_leave(call, CUDA_SUCCESS);
}

CUresult cuStreamSynchronize(CUstream hStream)
{
	DRIVER_CALL(cuStreamSynchronize, false);
	return wait_until(&call, stream_of(hStream)->busy_until_ns);
}

CUresult cuCtxSynchronize(void)
{
	DRIVER_CALL(cuCtxSynchronize, false);
	uint64_t end_ns = 0;
	for (CUstream stream = streams; stream < streams + stream_count; stream++) {
		if (stream->device == current_device && stream->busy_until_ns > end_ns)
			end_ns = stream->busy_until_ns;
	}
	return wait_until(&call, end_ns);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned int Flags)
{
	*phEvent = calloc(1, sizeof(**phEvent));
	return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
	DRIVER_CALL(cuEventRecord, false);
	hEvent->time_ns = stream_of(hStream)->busy_until_ns;
	return standin_leave(&call, CUDA_SUCCESS);
}

CUresult cuEventSynchronize(CUevent hEvent)
{
	DRIVER_CALL(cuEventSynchronize, false);
	return wait_until(&call, hEvent->time_ns);
}
