/* The agent's own declarations of OpenCL, against Khronos's headers. */
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_layer.h>

#include "agent/opencl_abi.h"
#include "unit.h"

static void test_places_in_the_dispatch_table(void **state)
{
#define CHECK_PLACE(name, place, ...)                                                              \
	assert_int_equal(offsetof(cl_icd_dispatch, cl##name) / sizeof(void *), place);             \
	assert_true((place) < OPENCL_PLACES);
	OPENCL_FUNCTIONS(CHECK_PLACE)
	OPENCL_COMMANDS(CHECK_PLACE)
}

static void test_constants(void **state)
{
#define CHECK_CONSTANT(name, value) assert_int_equal(CL_##name, OCL_##name);
	OPENCL_CONSTANTS(CHECK_CONSTANT)
	assert_int_equal(sizeof(cl_device_pci_bus_info_khr), 4 * sizeof(uint32_t));
}

RUN_TESTS(cmocka_unit_test(test_places_in_the_dispatch_table), cmocka_unit_test(test_constants))
