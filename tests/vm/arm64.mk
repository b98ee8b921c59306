# Cross-compiles gpuobs and what its tests run on arm64, into $(BUILD)/arm64. Included by the Makefile.

ARM64_ROOT := $(abspath build/kernels/arm64/root)
ARM64_BUILD = BUILD=$(BUILD)/arm64 CC='aarch64-linux-gnu-gcc --sysroot=$(ARM64_ROOT)' \
	CXX='aarch64-linux-gnu-g++ --sysroot=$(ARM64_ROOT)' \
	CFLAGS='-O2 -mbranch-protection=standard' CPPFLAGS= LDFLAGS= \
	PKG_CONFIG='env PKG_CONFIG_SYSROOT_DIR=$(ARM64_ROOT) \
	PKG_CONFIG_LIBDIR=$(ARM64_ROOT)/usr/lib/aarch64-linux-gnu/pkgconfig $(PKG_CONFIG)'
# Without the kernel, which is fetched last, the tests say that they are skipped.
IF_ARM64 := test ! -e build/kernels/arm64/Image ||

.PHONY: arm64-programs arm64-guest-programs arm64-tidy
vm-programs: arm64-programs

arm64-programs:
	+$(Q)$(IF_ARM64) $(MAKE) --no-print-directory $(ARM64_BUILD) arm64-guest-programs

# Each of two workloads, in the ways that a function may keep its return address.
ARM64_VARIANTS := $(foreach name,layers native_stacks, \
	$(addprefix $(T)/variants/$(name)-,bare records signed clang))
arm64-guest-programs: all $(ARM64_VARIANTS) $(T)/standins/libnamed_handles.so \
	$(addprefix $(T)/workloads/,steps tracepoint_calls late_kernels) \
	$(addprefix $(T)/unit/,aarch64/instructions text unwind_rows)

VARIANT_CC = $(CC) -fno-ipa-cp -fno-ipa-sra -fno-ipa-icf
$(T)/variants/%-bare: VARIANT_FLAGS = $(OPTIMIZED)
$(T)/variants/%-records: VARIANT_FLAGS = -O2 -mbranch-protection=pac-ret+b-key -no-pie
$(T)/variants/%-signed: VARIANT_FLAGS = $(OPTIMIZED) -mbranch-protection=pac-ret+leaf+bti
$(T)/variants/%-clang: VARIANT_FLAGS = -O2 -mbranch-protection=standard
$(T)/variants/%-clang: VARIANT_CC = $(CLANG) --target=aarch64-linux-gnu --sysroot=$(ARM64_ROOT)

$(T)/variants/layers-%: tests/workloads/aarch64/layers.c
	$(call compile,$(VARIANT_CC) -D_GNU_SOURCE $(VARIANT_FLAGS))

$(T)/variants/native_stacks-%: tests/workloads/native_stacks.c tests/workloads/aarch64/odd_frames.h \
		$(STANDINS)
	$(call compile,$(VARIANT_CC) -D_GNU_SOURCE -Itests -pthread $(VARIANT_FLAGS),$(WITH_STANDINS))

arm64-tidy: vm-kernels
	+$(Q)$(IF_ARM64) $(MAKE) --no-print-directory $(ARM64_BUILD) \
		FUSE_FLAGS= TIDY_TARGET='--target=aarch64-linux-gnu --sysroot=$(ARM64_ROOT)' \
		$(addprefix tidy/,bpf/recording.bpf.c $(wildcard user/arch/aarch64/*.c tests/*/aarch64/*.c))
