# The hung programs that the tests of `gpuobs stuck` look at. Included by the Makefile.

HUNG_PROGRAMS := $(T)/hung/libcuda.so.1 $(T)/hung/hung_threads $(T)/hung/hung_threads-no-plt \
	$(T)/hung/hung_threads-static
test-programs bench-programs vm-programs arm64-guest-programs: $(HUNG_PROGRAMS)
TYPED_PYTHON += tests/workloads/hung_job.py

HUNG_FLAGS = -D_GNU_SOURCE -g -pthread $(OPTIMIZED) -Wall $(WERROR)

$(T)/hung/libcuda.so.1: tests/standins/hung_driver.c
	$(call compile,$(CC) $(HUNG_FLAGS) -fPIC -shared -s,-Xlinker -soname=$(@F))

$(T)/hung/hung_threads-no-plt: HUNG_FLAGS += -fno-plt
$(T)/hung/hung_threads $(T)/hung/hung_threads-no-plt: tests/workloads/hung_threads.c \
		$(T)/hung/libcuda.so.1
	$(call compile,$(CC) $(HUNG_FLAGS),$(word 2,$^) -Xlinker -rpath='$$ORIGIN')

# As with CUDA's static runtime, whose symbols are local.
$(T)/hung/hung_threads-static: tests/workloads/hung_threads.c tests/standins/hung_driver.c
	$(call compile,$(CC) $(HUNG_FLAGS) -fvisibility=hidden)
