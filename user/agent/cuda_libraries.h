/* Finds the CUDA driver and CUPTI, at the first wake: by then the program has loaded its own. */
#pragma once

#include "agent/channel.h"
#include "agent/cupti_abi.h"

#define CUPTI_MEMBER(name, ...) uint32_t (*name)(__VA_ARGS__);
extern __attribute__((visibility("hidden"))) struct cupti {
	CUPTI_FUNCTIONS(CUPTI_MEMBER)
} cupti;

struct cuda_outcome {
	enum agent_cuda_state state;
	uint32_t detail;
};

/* Gives AGENT_CUDA_DORMANT once `cupti` can be used. One thread at a time. */
struct cuda_outcome cuda_libraries_load(void);
/* Tells gpuobs of the devices, once in a session. It does nothing until the driver has started. */
void cuda_libraries_introduce_devices(void);
