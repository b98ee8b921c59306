/* Where a code has several names, a table has the first in the vendor's header. */
#pragma once

#include <stdint.h>

#include "base/memory.h"

enum result_kind { FAILURE_UNLESS_ZERO, NO_FAILURE };

struct result {
	int64_t code;
	const char *name;
	enum result_kind kind;
};

struct result_table {
	const struct result *results;
	size_t count;
};

extern const struct result_table cuda_runtime_results, cuda_driver_results, nccl_results,
	hip_results, opencl_results, vulkan_results, level_zero_results, ascend_results,
	hccl_results;
