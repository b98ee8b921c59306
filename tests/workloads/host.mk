# What the tests of CPU samples run.

test-programs vm-programs arm64-guest-programs: $(T)/workloads/on_cpu

$(T)/workloads/on_cpu: tests/workloads/on_cpu.c $(STANDINS)
	$(call compile,$(CC) $(WORKLOAD_FLAGS) $(OPTIMIZED) -fno-optimize-sibling-calls,$(WITH_STANDINS))

tidy/tests/workloads/on_cpu.c: TIDY_FLAGS = $(WORKLOAD_FLAGS) -Wno-unknown-attributes
