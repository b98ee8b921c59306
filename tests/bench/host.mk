# What tests/bench/host.py runs.

bench-programs: $(T)/bench/switches

$(T)/bench/switches: tests/bench/switches.c
	$(call compile,$(CC) $(WORKLOAD_FLAGS) $(OPTIMIZED))
