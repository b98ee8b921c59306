# What the tests in QEMU run, for each kernel that scripts/fetch-vm-kernels has found. Included by
# the Makefile.

KERNELS := build/kernels
KERNEL_SERIES := $(patsubst $(KERNELS)/%/vmlinuz,%,$(wildcard $(KERNELS)/*/vmlinuz))
MODULE_SOURCES := $(wildcard tests/vm/module/*.c)
MODULE_FILES := $(wildcard $(addprefix tests/vm/module/,Kbuild *.[ch] tracepoints/*.h))
MODULE_TIDY := $(addprefix tidy/,$(MODULE_SOURCES))

.PHONY: vm-programs vm-kernels
vm-programs: all $(T)/workloads/steps $(T)/vm/device_steps $(KERNEL_SERIES:%=$(T)/vm/%/built)

# Tests assert its stacks, so every function keeps its name and its frame.
$(T)/vm/device_steps: tests/vm/device_steps.c tests/vm/module/requests.h $(STANDINS)
	$(call compile,$(CC) $(WORKLOAD_FLAGS) $(OPTIMIZED) -fno-optimize-sibling-calls -fno-ipa-cp \
		-fno-ipa-sra -fno-ipa-icf,$(T)/standins/libcuda.so.1 -Xlinker -rpath='$$ORIGIN/../standins')

# Kbuild writes beside its sources, so it gets links to them. It must not see our CC or CFLAGS.
$(T)/vm/%/built: MAKEOVERRIDES =
$(T)/vm/%/built: $(MODULE_FILES) $(KERNELS)/%/vmlinuz
	$(call step,KMOD)
	$(Q)cp -rsf $(abspath tests/vm/module)/. $(@D)
	+$(Q)$(MAKE) $(if $(V),,-s) -C $(KERNELS)/$*/source O=$(abspath $(KERNELS)/$*/build) \
		M=$(abspath $(@D)) CONFIG_DEBUG_INFO_BTF_MODULES= modules
	$(Q)touch $@

vm-kernels:
	$(Q)scripts/fetch-vm-kernels

TIDY_KERNEL := $(KERNELS)/6.12
KERNEL_INCLUDES := $(foreach folder,arch/x86/include include arch/x86/include/uapi include/uapi, \
	$(TIDY_KERNEL)/source/$(folder)) $(foreach folder,arch/x86/include/generated include \
	arch/x86/include/generated/uapi include/generated/uapi,$(TIDY_KERNEL)/build/$(folder))
MODULE_TIDY_FLAGS := -std=gnu11 -O2 -nostdinc -fshort-wchar -D__KERNEL__ -DMODULE -DCC_USING_FENTRY \
	-DKBUILD_MODNAME='"test"' -Itests/vm/module $(addprefix -isystem ,$(KERNEL_INCLUDES)) \
	-include linux/kconfig.h -include linux/compiler_types.h -Wall -Wno-gnu

$(MODULE_TIDY): tidy/%: vm-kernels
	@echo '  TIDY  $*'
	$(Q)test ! -e $(TIDY_KERNEL)/vmlinuz || \
		$(LINT_UNDER) clang-tidy --quiet $* -- $(MODULE_TIDY_FLAGS) -fno-caret-diagnostics
