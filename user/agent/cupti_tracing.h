/* Switches CUPTI on and off, and passes its records on. One thread at a time calls these. */
#pragma once

#include "agent/cuda_libraries.h"

/* Gives AGENT_CUDA_TRACING, or else leaves nothing switched on. */
struct cuda_outcome cupti_tracing_start(void);
/* With `is_last`, also from buffers in which some work has not ended. */
void cupti_tracing_flush(bool is_last);
/* Leaves CUPTI free for another profiler. */
void cupti_tracing_stop(void);
