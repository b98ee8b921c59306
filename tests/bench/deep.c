#include "deep.h"

#include "standins/cuda_api.h"

typedef void launch_function(unsigned int);

/* Each has its own return address, and a frame of 48 to 256 bytes. */
#define LEVEL(name, next, words)                                                                   \
	__attribute__((noinline)) static void name(launch_function *launch, unsigned int index)    \
	{                                                                                          \
		volatile long locals[words];                                                       \
		locals[0] = index;                                                                 \
		next(launch, index);                                                               \
		(void)locals[0];                                                                   \
	}
#define THREE_LEVELS(name, next)                                                                   \
	LEVEL(name##_small, next, 4)                                                               \
	LEVEL(name##_large, name##_small, 30) LEVEL(name, name##_large, 12)
#define NINE_LEVELS(name, next)                                                                    \
	THREE_LEVELS(name##_a, next) THREE_LEVELS(name##_b, name##_a) THREE_LEVELS(name, name##_b)
#define LAUNCH(launch, index) launch(index)

NINE_LEVELS(inner, LAUNCH)
NINE_LEVELS(middle, inner)
NINE_LEVELS(outer, middle)

void deep_call(launch_function *launch, unsigned int index)
{
	outer(launch, index);
}

static CUfunction kernel;

static void launch_kernel(unsigned int index)
{
	cuLaunchKernel(kernel, 64, 1, 1, 256, 1, 1, 0, NULL, NULL, NULL);
}

unsigned int deep_launch_for(double milliseconds)
{
	cuModuleGetFunction(&kernel, NULL, "kernel");
	unsigned int calls = 0;
	for (double end_ns = now_ns() + milliseconds * 1e6; now_ns() < end_ns;) {
		for (int i = 0; i < BATCH; i++)
			outer(launch_kernel, calls++);
	}
	return calls;
}
