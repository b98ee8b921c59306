/* What the files of the OpenCL layer share. */
#pragma once

#include "agent/channel.h"
#include "agent/opencl_abi.h"

/* The next layer's functions, or the driver's. */
extern __attribute__((visibility("hidden"))) void *opencl_next[OPENCL_PLACES];

/* That function, with the type of the hook that stands in for it. */
#define NEXT(name, hook) ((__typeof__(&(hook)))opencl_next[AT_##name])

/* Calls one of the clGet...Info functions below the agent. */
static inline int32_t opencl_ask(int place, word object, uint32_t what, size_t size, void *value,
				 size_t *size_out)
{
	return ((int32_t(*)(word, uint32_t, size_t, void *, size_t *))opencl_next[place])(
		object, what, size, value, size_out);
}

/* Answers as those functions do. */
int32_t opencl_answer(const void *answer, size_t answer_size, size_t size, void *value,
		      size_t *size_out);

/* Each puts its hooks into the layer's table. */
void opencl_queues_install(void **table);
void opencl_commands_install(void **table);

/* Tells gpuobs which device that is, once in a session. */
void opencl_device_introduce(word device);
