# A driver for the real Level Zero loader, and a program that calls the loader.

# The loader refuses a driver that lacks one of these tables, and takes them empty.
EMPTY_ZE_TABLES := \
	$(addprefix zeGet,Device Context Image Fence EventPool Event Module ModuleBuildLog Sampler \
		PhysicalMem VirtualMem DeviceExp ImageExp EventExp KernelExp FabricVertexExp FabricEdgeExp) \
	$(addprefix zetGet,Device Context CommandList Module Kernel MetricGroup Metric MetricStreamer \
		MetricQueryPool MetricQuery Debug MetricGroupExp TracerExp) \
	$(addprefix zesGet,Driver Device Scheduler PerformanceFactor Power Frequency Engine Standby \
		Firmware Memory FabricPort Temperature Psu Fan Led Ras Diagnostics)

test-programs: $(T)/standins/libze_standin.so $(T)/workloads/level_zero_steps

$(T)/standins/libze_standin.so: tests/standins/level_zero_driver.c
	$(call compile,$(CC) $(STANDIN_FLAGS) -shared,$(EMPTY_ZE_TABLES:%=-Xlinker --defsym=%ProcAddrTable=succeed))

$(T)/workloads/level_zero_steps: tests/workloads/level_zero_steps.c tests/workloads/step_runner.h
	$(call compile,$(CC) $(WORKLOAD_FLAGS),-lze_loader)
