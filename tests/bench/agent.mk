# What tests/bench/agent.py runs.

bench-programs: $(T)/bench/agent_calls $(T)/standins/libidle_opencl.so

$(T)/bench/agent_calls: tests/bench/agent_calls.c
	$(call compile,$(CC) $(NVTX_FLAGS) $(WORKLOAD_FLAGS) $(OPTIMIZED),-lOpenCL)

$(T)/standins/libidle_opencl.so: tests/standins/idle_opencl.c
	$(call compile,$(CC) $(STANDIN_FLAGS) -shared)

tidy/tests/bench/agent_calls.c: TIDY_FLAGS = $(NVTX_FLAGS) $(WORKLOAD_FLAGS)
