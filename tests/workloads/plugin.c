/*
 * A library that calls the GPU from an inlined function. With other values of NAME and FRAME_BYTES
 * it has the same code at the same addresses, under another name and with another unwind rule.
 */
#include "standins/cuda_api.h"

#ifndef NAME
#define NAME hidden_worker
#endif
#ifndef FRAME_BYTES
#define FRAME_BYTES 256
#endif

__attribute__((always_inline)) static inline void inlined_step(size_t mark)
{
	cuMemFree_v2(mark); /* line: inlined_step */
}

__attribute__((noinline)) static void NAME(size_t mark)
{
	char bytes[FRAME_BYTES];
	inlined_step(mark); /* line: hidden_worker */
	__asm__ volatile("" : : "r"(bytes) : "memory");
}

#ifdef AT_LOAD
__attribute__((constructor)) static void at_load(void)
{
	NAME(0);
}
#endif

void plugin_run(size_t mark)
{
	NAME(mark); /* line: plugin_run */
	__asm__ volatile("");
}
