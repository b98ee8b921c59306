# Ascend's four libraries, each linked to those below it, and the program that calls them.

ASCEND := $(T)/standins/ascend
# $(call link_ascend,LIBRARY FOLDER FROM THE TARGET'S)
link_ascend = $(filter %.so,$^) -Xlinker -rpath='$$ORIGIN/$(1)'
ascend_library = $(call compile,$(CC) $(STANDIN_FLAGS) -O0 -shared,-Xlinker -soname=$(@F) $(call link_ascend,.))

test-programs: $(T)/workloads/ascend_steps

$(ASCEND)/libruntime.so: tests/standins/ascend_runtime.c tests/standins/ascend_api.h
	$(ascend_library)

$(ASCEND)/libascendcl.so: tests/standins/ascend_acl.c $(ASCEND)/libruntime.so
	$(ascend_library)

$(ASCEND)/libopapi.so: tests/standins/ascend_operators.c $(ASCEND)/libascendcl.so $(ASCEND)/libruntime.so
	$(ascend_library)

$(ASCEND)/libhccl.so: tests/standins/ascend_hccl.c $(ASCEND)/libruntime.so
	$(ascend_library)

$(T)/workloads/ascend_steps: tests/workloads/ascend_steps.c tests/workloads/step_runner.h \
		$(addprefix $(ASCEND)/,libhccl.so libopapi.so libascendcl.so libruntime.so)
	$(call compile,$(CC) $(WORKLOAD_FLAGS),$(call link_ascend,../standins/ascend))
