# What test_visible_devices.py runs.

test-programs: $(T)/standins/libevery_vendor.so $(T)/workloads/libcalls_when_loaded.so
TYPED_PYTHON += tests/workloads/device_user.py

$(T)/standins/libevery_vendor.so: tests/standins/every_vendor.c
	$(call compile,$(CC) $(STANDIN_FLAGS) -O0 -shared)

$(T)/workloads/libcalls_when_loaded.so: tests/workloads/calls_when_loaded.c $(STANDINS)
	$(call compile,$(CC) $(WORKLOAD_FLAGS) -fPIC -shared,$(WITH_STANDINS))
