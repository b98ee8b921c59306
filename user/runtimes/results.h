/* What the status codes of each API mean. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum result_codes {
	RESULTS_NONE,
	RESULTS_CUDA_RUNTIME,
	RESULTS_CUDA_DRIVER,
	RESULTS_HIP,
	RESULTS_OPENCL,
	RESULTS_NCCL,
	RESULTS_LEVEL_ZERO,
	RESULTS_VULKAN,
	RESULTS_ASCEND,
	RESULTS_HCCL,
};

/* A constant, or NULL for a code that is not known. */
const char *result_name(enum result_codes codes, int64_t result);
/* Some codes other than 0 only say "not yet". */
bool result_is_failure(enum result_codes codes, int64_t result);
