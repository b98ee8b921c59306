# What tests/bench/report.py runs.

bench-programs: $(T)/bench/report_job

$(T)/bench/report_job: tests/bench/report_job.c $(PRODUCT_OBJECTS)
	$(call compile,$(CC) $(USER_FLAGS) $(CFLAGS) $(LDFLAGS),$(USER_LIBS))

tidy/tests/bench/report_job.c: TIDY_FLAGS = $(USER_FLAGS)
