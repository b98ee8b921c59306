/* Launches on the stand-ins for CUDA and CUPTI, for agent.py. */
#include <cupti_callbacks.h>

#include "bench/agent_loop.h"
#include "standins/cupti_driver.h"

enum { BUFFER_BYTES = 256 << 10 };

static CUfunction function;

static void launch(void)
{
	MUST(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, NULL, NULL, NULL));
}

static void finish_batch(void (*call)(void))
{
	MUST(cuStreamSynchronize(NULL));
}

static void ignore_call(void *context, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const void *data)
{
}

static void lend_buffer(uint8_t **buffer_out, size_t *size_out, size_t *records_out)
{
	*buffer_out = malloc(*size_out = BUFFER_BYTES);
	*records_out = 0;
}

static void take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size,
			size_t used_size)
{
	free(buffer);
}

/* All that CUPTI does for the agent, with nothing done about it. */
static void start_profiling(void)
{
	static CUpti_SubscriberHandle subscriber;
	if (subscriber)
		return;
	MUST(cuptiSubscribe(&subscriber, ignore_call, NULL));
	MUST(cuptiEnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API,
				 CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel));
	MUST(cuptiActivityRegisterCallbacks(lend_buffer, take_buffer));
	MUST(cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
}

int main(void)
{
	MUST(cuInit(0));
	MUST(cuModuleGetFunction(
		&function, NULL,
		"_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_"
		"addIfEESt5arrayIPcLm3EEEEviT0_T1_"));
	for (char line[64]; fgets(line, sizeof(line), stdin);) {
		if (strstr(line, "profile"))
			start_profiling();
		time_calls(line, launch, finish_batch);
	}
}
