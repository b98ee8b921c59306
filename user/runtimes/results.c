#include "runtimes/results.h"

#include "runtimes/results_table.h"

static const struct result_table *const tables[] = {
	[RESULTS_CUDA_RUNTIME] = &cuda_runtime_results,
	[RESULTS_CUDA_DRIVER] = &cuda_driver_results,
	[RESULTS_HIP] = &hip_results,
	[RESULTS_OPENCL] = &opencl_results,
	[RESULTS_NCCL] = &nccl_results,
	[RESULTS_LEVEL_ZERO] = &level_zero_results,
	[RESULTS_VULKAN] = &vulkan_results,
	[RESULTS_ASCEND] = &ascend_results,
	[RESULTS_HCCL] = &hccl_results,
};

static const struct result *find(enum result_codes codes, int64_t code)
{
	const struct result_table *table = codes < ARRAY_SIZE(tables) ? tables[codes] : NULL;
	for (size_t i = 0; table && i < table->count; i++) {
		if (table->results[i].code == code)
			return &table->results[i];
	}
	return NULL;
}

const char *result_name(enum result_codes codes, int64_t result)
{
	const struct result *found = find(codes, result);
	return found ? found->name : NULL;
}

bool result_is_failure(enum result_codes codes, int64_t result)
{
	/* Vulkan says so by the sign, also for codes that are yet to come. */
	if (!result || codes == RESULTS_VULKAN)
		return result < 0;
	const struct result *found = find(codes, result);
	return !found || found->kind != NO_FAILURE;
}
