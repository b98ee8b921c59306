# The programs of test_vulkan.py.

VULKAN_PROGRAMS := $(T)/workloads/vulkan_compute $(T)/workloads/libodd_layer.so
test-programs: $(VULKAN_PROGRAMS)

$(T)/workloads/vulkan_compute.spv: tests/workloads/vulkan_compute.comp
	$(call step,GLSL)
	$(Q)glslangValidator --quiet -V $< -o $@

$(T)/workloads/vulkan_compute: tests/workloads/vulkan_compute.c $(T)/workloads/vulkan_compute.spv
	$(call compile,$(CC) $(WORKLOAD_FLAGS))

$(T)/workloads/libodd_layer.so: tests/workloads/odd_layer.c
	$(call compile,$(CC) $(STANDIN_FLAGS) -shared)
