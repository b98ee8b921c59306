# What tests/bench/convert.py runs. The tests convert a smaller trace of the same job.

bench-programs test-programs: $(T)/bench/kineto_job

$(T)/bench/kineto_job: tests/bench/kineto_job.c
	$(call compile,$(CC) -O2 -g $(WARNINGS))

TYPED_PYTHON += tests/workloads/torch_profiled.py
