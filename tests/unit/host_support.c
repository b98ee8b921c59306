#include "unit.h"

#include "capture/host_support.h"

static void kernels_that_can_deadlock_get_no_stacks(void **state)
{
	assert_true(host_stacks_are_safe_on("5.15.0-91-generic", "#101-Ubuntu SMP"));
	assert_true(host_stacks_are_safe_on("5.14.0-427.el9.x86_64", "#1 SMP"));
	assert_false(host_stacks_are_safe_on("5.19.0-50-generic", "#50-Ubuntu SMP"));
	assert_false(host_stacks_are_safe_on("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023)"));
	assert_true(host_stacks_are_safe_on("6.1.0-28-amd64", "#1 SMP Debian 6.1.119-1 (2024)"));
	assert_true(host_stacks_are_safe_on("6.1.112-124.amzn2023", "#1 SMP"));
	assert_false(host_stacks_are_safe_on("6.2.0-39-generic", "#40~22.04.1-Ubuntu SMP"));
	assert_false(host_stacks_are_safe_on("6.1.35", "#1"));
	assert_true(host_stacks_are_safe_on("6.1.36", "#1"));
	assert_false(host_stacks_are_safe_on("6.3.9", "#1"));
	assert_true(host_stacks_are_safe_on("6.3.10", "#1"));
	assert_true(host_stacks_are_safe_on("6.4-rc1", "#1"));
}

static void only_branches_in_user_space_are_kept(void **state)
{
	const struct perf_branch_entry entries[] = {
		{ 0xffffffff81000000, 0x401000 },
		{ 0x401010, 0x402000, .mispred = 1, .cycles = 65535 },
		{ 0 },
		{ 0x402020, 0x401015, .predicted = 1 },
	};
	struct host_stack_record record = { .branch_count = ARRAY_SIZE(entries) };
	memcpy(record.words, entries, sizeof(entries));
	struct branch found[ARRAY_SIZE(entries)];
	assert_int_equal(host_decode_branches(&record, found), 2);
	assert_true(found[0].from == 0x401010 && found[0].to == 0x402000);
	assert_true(found[0].cycles == 65535 && found[0].is_mispredicted && !found[0].is_predicted);
	assert_true(found[1].to == 0x401015 && !found[1].is_mispredicted && found[1].is_predicted);
	record.is_in_kernel = true;
	assert_int_equal(host_decode_branches(&record, found), 0);
}

RUN_TESTS(cmocka_unit_test(kernels_that_can_deadlock_get_no_stacks),
	  cmocka_unit_test(only_branches_in_user_space_are_kept))
