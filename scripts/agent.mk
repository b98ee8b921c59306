# The agent, which runs inside a target. Included by the Makefile.

AGENT_OBJECTS := $(patsubst %.c,$(BUILD)/%.o,$(wildcard user/agent/*.c))
# A program without a sanitizer's runtime could not load it.
AGENT_CFLAGS = $(filter-out -fsanitize%,$(CFLAGS)) -fPIC -fvisibility=hidden \
	-fasynchronous-unwind-tables

# Callbacks and a thread outlast any dlclose. Its references to itself must not bind to another tool.
$(AGENT): $(AGENT_OBJECTS)
	$(call step,LINK)
	$(Q)$(CC) $(AGENT_CFLAGS) $(filter-out -fsanitize%,$(LDFLAGS)) -shared \
		-Wl,-z,nodelete,-z,now,-z,defs,-Bsymbolic,-soname,$(@F) $^ -pthread -o $@

$(BUILD)/user/agent/%.o: user/agent/%.c
	$(call step,CC)
	$(Q)$(CC) -std=gnu11 -D_GNU_SOURCE -DGPUOBS_VERSION='"$(VERSION)"' -pthread -Iuser \
		$(WARNINGS) $(CPPFLAGS) $(AGENT_CFLAGS) -MMD -MP -c $< -o $@

-include $(AGENT_OBJECTS:.o=.d)
