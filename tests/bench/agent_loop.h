#pragma once

#include "bench/now.h"
#include "workloads/step_runner.h"

enum { BATCH = 200 };

/* `line` is "KIND MILLISECONDS". Prints the number of calls, and the nanoseconds for each. */
static inline void time_calls(const char *line, void (*call)(void),
			      void (*finish_batch)(void (*call)(void)))
{
	unsigned long calls = 0;
	double start_ns = now_ns();
	for (double end_ns = start_ns + strtod(line + strcspn(line, " "), NULL) * 1e6;
	     now_ns() < end_ns; calls += BATCH) {
		for (int i = 0; i < BATCH; i++)
			call();
		finish_batch(call);
	}
	printf("%lu %f\n", calls, (now_ns() - start_ns) / (double)(calls ? calls : 1));
	fflush(stdout);
}
