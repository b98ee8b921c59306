/* A launch from deep inside a library that is built as distributions do: without frame pointers. */
#pragma once

#include <time.h>

enum { BATCH = 1000 };

static inline double now_ns(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

/* Calls `launch` below a chain of 27 functions. */
void deep_call(void (*launch)(unsigned int), unsigned int index);
/* For Python: launches flat out through that chain. Returns how many calls it made. */
unsigned int deep_launch_for(double milliseconds);
