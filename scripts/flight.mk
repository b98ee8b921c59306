# The programs that report deaths by a signal. They are an object of their own, so that only a flight
# recorder loads them.

DEATHS_SKELETON := $(BUILD)/bpf/deaths.skel.h

$(DEATHS_SKELETON): $(BUILD)/bpf/flight/deaths.bpf.o
	$(call step,SKEL)
	$(Q)$(BPFTOOL) gen skeleton $< name deaths_bpf > $@

$(BUILD)/user/flight/deaths.o tidy/user/flight/deaths.c: $(DEATHS_SKELETON)

-include $(BUILD)/bpf/flight/deaths.bpf.d
