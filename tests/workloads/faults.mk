test-programs: $(T)/workloads/faults

$(T)/workloads/faults: tests/workloads/faults.c
	$(call compile,$(CC) $(WORKLOAD_FLAGS),-lOpenCL)
