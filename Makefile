# make        builds build/gpuobs          sudo make demo    traces a bundled OpenCL program
# make lint   checks format and style      sudo make test    runs every test (test-quick: the core)
# V=1 shows the commands                   sudo make bench   measures the performance targets

BUILD ?= build
CLANG ?= clang
PKG_CONFIG ?= pkg-config
CFLAGS ?= -O2 -g
WERROR ?= -Werror
# Ubuntu's bpftool on PATH is a wrapper that works only with the running kernel's own package.
BPFTOOL ?= $(firstword $(wildcard /usr/lib/linux-tools/*/bpftool /usr/lib/linux-tools-*/bpftool \
	/usr/sbin/bpftool) bpftool)

VERSION := 0.1.0
ARCH := $(shell uname -m)
PACKAGES := libbpf libelf libzstd zlib capstone libxxhash
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes \
	-Wno-missing-field-initializers $(WERROR)
USER_FLAGS = -std=gnu11 -D_GNU_SOURCE -DGPUOBS_VERSION='"$(VERSION)"' -pthread -Iuser -iquote . \
	-isystem $(BUILD)/bpf $(WARNINGS) \
	$(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags $(PACKAGES)))
USER_LIBS = -pthread $(shell $(PKG_CONFIG) --libs $(PACKAGES)) -liberty
BPF_FLAGS := -target bpf -std=gnu11 -O2 -g -Ivmlinux/$(ARCH) -Wall $(WERROR)

USER_SOURCES := $(sort $(shell find user -name '*.c'))
USER_OBJECTS := $(USER_SOURCES:%.c=$(BUILD)/%.o)
BPF_SOURCES := $(wildcard bpf/*.bpf.c)
BPF_OBJECTS := $(BPF_SOURCES:%.c=$(BUILD)/%.o)
SKELETON := $(BUILD)/bpf/gpuobs.skel.h

Q := $(if $(V),,@)
# Starts a recipe: prints a short line and makes the target's folder.
step = @mkdir -p $(@D); $(if $(V),,printf '  %-5s %s\n' '$(1)' '$@')

.DELETE_ON_ERROR:
.PHONY: all clean prerequisites

all: $(BUILD)/gpuobs

prerequisites:
	@test -d vmlinux/$(ARCH) || { echo "gpuobs does not support $(ARCH) yet" >&2; exit 1; }
	@$(PKG_CONFIG) --exists 'libbpf >= 1.1' $(PACKAGES) && command -v $(CLANG) $(BPFTOOL) >/dev/null \
		|| { echo "build tools are missing; run: sudo scripts/install-deps build" >&2; exit 1; }

$(BUILD)/gpuobs: $(USER_OBJECTS)
	$(call step,LINK)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) $^ $(USER_LIBS) -o $@

$(BUILD)/user/%.o: user/%.c | prerequisites
	$(call step,CC)
	$(Q)$(CC) $(USER_FLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c $< -o $@

$(BUILD)/user/capture/programs.o: $(SKELETON)

$(BUILD)/bpf/%.bpf.o: bpf/%.bpf.c | prerequisites
	$(call step,BPF)
	$(Q)$(CLANG) $(BPF_FLAGS) -MMD -MP -c $< -o $@

$(BUILD)/bpf/gpuobs.o: $(BPF_OBJECTS)
	$(call step,LINK)
	$(Q)$(BPFTOOL) gen object $@ $^

$(SKELETON): $(BUILD)/bpf/gpuobs.o
	$(call step,SKEL)
	$(Q)$(BPFTOOL) gen skeleton $< name gpuobs_bpf > $@

clean:
	rm -rf $(BUILD)

-include $(USER_OBJECTS:.o=.d) $(BPF_OBJECTS:.o=.d)
