/* The devices and streams that one agent speaks of, under the recording's numbers. */
#pragma once

#include "agent/protocol.h"
#include "base/hashmap.h"
#include "base/vector.h"
#include "devices/registry.h"
#include "timing/device_clock.h"

struct agent_stream {
	uint64_t number;
	uint64_t reported_end_ns, end_ns; /* Of its latest work: as it came, and in the trace. */
};

struct known_agent_device {
	enum agent_hook hook;
	uint64_t id;
	struct device_identity identity;
	int number; /* NO_DEVICE until it has had work. */
	struct device_clock clock;
};

/* A zeroed one is empty. */
struct agent_devices {
	VECTOR(struct known_agent_device *) devices;
	struct hashmap streams;
	uint64_t queue_count;
};

void agent_devices_deinit(struct agent_devices *devices);
void agent_devices_describe(struct agent_devices *devices, const struct agent_device *description);

/* Both are NULL if there is no room. */
struct known_agent_device *agent_devices_find(struct agent_devices *devices, enum agent_hook hook,
					      uint64_t id);
struct agent_stream *agent_devices_stream(struct agent_devices *devices,
					  const struct agent_work *work);

/* NO_DEVICE if the registry is full. */
int agent_devices_number(const struct agent_devices *devices, struct known_agent_device *device,
			 struct registry *registry, int pid);
