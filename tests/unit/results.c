/* test_result_names.py compares the tables with the vendors' headers. */
#include "runtimes/results.h"

#include "runtimes/results_table.h"
#include "unit.h"

static void every_entry_is_found_in_its_own_family(void **state)
{
	const struct result_table *const tables[] = {
		&cuda_runtime_results, &cuda_driver_results, &hip_results,
		&opencl_results,       &nccl_results,	     &level_zero_results,
		&vulkan_results,       &ascend_results,	     &hccl_results,
	};
	const enum result_codes families[] = {
		RESULTS_CUDA_RUNTIME, RESULTS_CUDA_DRIVER, RESULTS_HIP,
		RESULTS_OPENCL,	      RESULTS_NCCL,	   RESULTS_LEVEL_ZERO,
		RESULTS_VULKAN,	      RESULTS_ASCEND,	   RESULTS_HCCL,
	};
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++) {
		for (size_t j = 0; j < tables[i]->count; j++)
			assert_string_equal(result_name(families[i], tables[i]->results[j].code),
					    tables[i]->results[j].name);
		assert_false(result_is_failure(families[i], 0));
		assert_null(result_name(families[i], 123456789));
		assert_null(result_name(families[i], 1LL << 32));
	}
	assert_null(result_name(RESULTS_NONE, 1));
}

static void not_yet_is_no_failure(void **state)
{
	static const struct {
		enum result_codes codes;
		int32_t not_yet, failure;
	} examples[] = {
		{ RESULTS_CUDA_RUNTIME, 600, 2 },
		{ RESULTS_CUDA_DRIVER, 600, 700 },
		{ RESULTS_HIP, 600, 123456 },
		{ RESULTS_OPENCL, 0, -5 },
		{ RESULTS_NCCL, 7, 8 },
		{ RESULTS_LEVEL_ZERO, 1, 0x70000001 },
		{ RESULTS_LEVEL_ZERO, 0x70020001, 0x7ffffffe },
		{ RESULTS_VULKAN, 2, -4 },
		{ RESULTS_VULKAN, 1000001003, -1000001004 },
		{ RESULTS_VULKAN, 1000999000, -1000999000 },
		{ RESULTS_ASCEND, 507006, 507046 },
		{ RESULTS_HCCL, 0, 9 },
	};
	for (size_t i = 0; i < ARRAY_SIZE(examples); i++) {
		assert_false(result_is_failure(examples[i].codes, examples[i].not_yet));
		assert_true(result_is_failure(examples[i].codes, examples[i].failure));
	}
}

RUN_TESTS(cmocka_unit_test(every_entry_is_found_in_its_own_family),
	  cmocka_unit_test(not_yet_is_no_failure))
