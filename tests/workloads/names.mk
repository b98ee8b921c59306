# What the tests of names after a late attach run.

LATE_STUBS := $(addprefix $(T)/workloads/late_stubs-,O0 O2 inlined)

test-programs vm-programs: $(T)/workloads/late_kernels $(T)/standins/libnamed_handles.so
test-programs: $(T)/standins/libnamed_handles-rebuilt.so $(T)/workloads/libhold_at_argument.so \
	$(T)/workloads/liblate_kernels.so $(if $(NVCC),$(LATE_STUBS))

$(T)/standins/named_handles.o: tests/standins/named_handles.cpp tests/standins/named_handles.h
	$(call compile,$(CXX) $(STANDIN_FLAGS) -O0 -c)

$(T)/standins/libnamed_handles.so: BUILD_ID = sha1
$(T)/standins/libnamed_handles-rebuilt.so: BUILD_ID = md5
$(T)/standins/libnamed_handles.so $(T)/standins/libnamed_handles-rebuilt.so: $(T)/standins/named_handles.o
	$(call compile,$(CXX) -shared -Xlinker --build-id=$(BUILD_ID))

$(T)/workloads/late_kernels: tests/workloads/late_kernels.c tests/standins/named_handles.h
	$(call compile,$(CC) $(WORKLOAD_FLAGS))

$(T)/workloads/liblate_kernels.so: tests/workloads/late_kernels.c tests/workloads/main_when_loaded.c \
		tests/standins/named_handles.h
	$(call compile,$(CC) $(WORKLOAD_FLAGS) -fPIC -shared -Xlinker -Bsymbolic)

$(T)/workloads/libhold_at_argument.so: tests/workloads/hold_at_argument.c
	$(call compile,$(CC) $(STANDIN_FLAGS) -shared)

$(T)/workloads/late_stubs-O0: STUB_FLAGS = -O0 -cudart static
$(T)/workloads/late_stubs-O2: STUB_FLAGS = -O2 -cudart shared
$(T)/workloads/late_stubs-inlined: STUB_FLAGS = -O3 -g -cudart shared -Xcompiler -finline-limit=100000 \
	-Xcompiler --param=large-stack-frame=100000
$(LATE_STUBS): tests/workloads/late_stubs.cu
	$(call compile,$(NVCC) $(STUB_FLAGS),-Xlinker --wrap=__cudaGetKernel \
		-Xlinker -rpath=$(CUDA_HOME)/lib64:$(CUDA_HOME)/lib)
