# What the tests of the flight recorder run.

TYPED_PYTHON += tests/workloads/flight_job.py

test-programs: $(T)/standins/event-waits/libcuda.so.1

$(T)/standins/event-waits/libcuda.so.1: tests/standins/event_waits.c
	$(call compile,$(CC) $(STANDIN_FLAGS) -shared)

$(T)/unit/flight_history: tests/unit/trace_events.h tests/unit/trace_lines.h
