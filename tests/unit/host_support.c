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
	assert_true(host_stacks_are_safe_on("6.4-rc1", "#1"));
}

RUN_TESTS(cmocka_unit_test(kernels_that_can_deadlock_get_no_stacks))
