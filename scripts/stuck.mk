# The task iterator of `gpuobs stuck`. It is an object of its own, so that it loads quickly, and
# without any probe. Included by the Makefile.

STUCK_SKELETON := $(BUILD)/bpf/stuck.skel.h

$(STUCK_SKELETON): $(BUILD)/bpf/stuck/tasks.bpf.o
	$(call step,SKEL)
	$(Q)$(BPFTOOL) gen skeleton $< name stuck_bpf > $@

$(BUILD)/user/stuck/tasks.o tidy/user/stuck/tasks.c: $(STUCK_SKELETON)

-include $(BUILD)/bpf/stuck/tasks.bpf.d
