# What the tests of perf script run.

test-programs: $(addprefix $(T)/workloads/,probed_loops probed_loops-moving sampled_chain \
	sampled_chain-fixed)

PROBED_FLAGS := -O2 -g -fpseudo-probe-for-profiling -fno-omit-frame-pointer \
	-mno-omit-leaf-frame-pointer -fno-optimize-sibling-calls

$(T)/workloads/probed_loops: tests/workloads/probed_loops.c
	$(call compile,$(CLANG) $(PROBED_FLAGS) -no-pie)

$(T)/workloads/probed_loops-moving: tests/workloads/probed_loops.c
	$(call compile,$(CLANG) $(PROBED_FLAGS) -fPIE -pie)

$(T)/workloads/sampled_chain: tests/workloads/sampled_chain.c
	$(call compile,$(CC) $(WORKLOAD_FLAGS) -fPIE -pie)

# Its addresses differ from the offsets in its file.
$(T)/workloads/sampled_chain-fixed: tests/workloads/sampled_chain.c
	$(call compile,$(CC) $(WORKLOAD_FLAGS) -no-pie)

tidy/tests/workloads/sampled_chain.c: TIDY_FLAGS = $(WORKLOAD_FLAGS) -Wno-unknown-attributes
