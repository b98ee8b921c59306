/* What the stand-in driver with streams has beyond CUDA: for its runtime, CUPTI and workloads. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <cupti_activity.h>
#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>

/* A kernel's only parameter. Without any, it takes no time. A copy takes 1 ns for a byte. */
struct standin_kernel_times {
	uint64_t duration_ns;
	uint64_t overlap_ns; /* With the work before it, as in a programmatic dependent launch. */
};

/* Its times are on the device's clock. */
struct standin_work {
	CUpti_ActivityKind kind;
	CUpti_ActivityMemcpyKind direction;
	const char *name;
	int32_t grid[3], block[3];
	uint64_t bytes;
	struct standin_kernel_times times;
	uint64_t start_ns, end_ns;
	uint32_t device, stream, graph, correlation, runtime_correlation;
};

struct standin_call {
	CUpti_CallbackDomain domain;
	CUpti_CallbackId id;
	bool is_launch;
	const char *symbol;
	uint32_t correlation;
	int result;
};

struct standin_tool {
	void (*on_call)(struct standin_call *call, CUpti_ApiCallbackSite site);
	void (*on_work)(const struct standin_work *work);
};

void standin_attach_tool(const struct standin_tool *tool);

/* Each export that CUPTI can report is between these two. The second returns the result. */
void standin_enter(struct standin_call *call);
int standin_leave(struct standin_call *call, int result);
/* NULL for a bad handle. */
const char *standin_kernel_name(CUfunction function);

/* From now on, it prints the truth about all work: `ran DEVICE STREAM START END`. */
void standin_print_work(void);

static inline uint64_t standin_clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

static inline uint64_t standin_device_ns(void)
{
	return standin_clock_ns(CLOCK_BOOTTIME);
}
