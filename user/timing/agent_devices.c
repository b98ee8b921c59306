#include "timing/agent_devices.h"

#include <inttypes.h>

enum { MAX_AGENT_DEVICES = 64, MAX_STREAMS = 1 << 16 };

void agent_devices_deinit(struct agent_devices *devices)
{
	vector_for_each(device, &devices->devices)
		free(*device);
	vector_deinit(&devices->devices);
	hashmap_free_all(&devices->streams);
	devices->queue_count = 0;
}

struct known_agent_device *agent_devices_find(struct agent_devices *devices, enum agent_hook hook,
					      uint64_t id)
{
	vector_for_each(device, &devices->devices) {
		if ((*device)->hook == hook && (*device)->id == id)
			return *device;
	}
	if (devices->devices.count == MAX_AGENT_DEVICES)
		return NULL;
	struct known_agent_device *device = NEW(struct known_agent_device);
	device->hook = hook;
	device->id = id;
	device->number = NO_DEVICE;
	vector_push(&devices->devices, device);
	return device;
}

/* As NVML spells it. */
static void spell_uuid(const uint8_t bytes[16], struct device_identity *identity)
{
	if (!memcmp(bytes, (uint8_t[16]){ 0 }, 16))
		return;
	char *at = stpcpy(identity->uuid, "GPU");
	for (int i = 0; i < 16; i++) {
		bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
		at += sprintf(at, "%s%02x", starts_group ? "-" : "", bytes[i]);
	}
}

void agent_devices_describe(struct agent_devices *devices, const struct agent_device *description)
{
	struct known_agent_device *device =
		description->hook == AGENT_CUDA || description->hook == AGENT_OPENCL
			? agent_devices_find(devices, description->hook, description->id)
			: NULL;
	if (!device)
		return;
	struct device_identity *identity = &device->identity;
	*identity = (struct device_identity){ 0 };
	char address[sizeof(description->pci_address) + 1] = "";
	memcpy(address, description->pci_address, sizeof(description->pci_address));
	IDENTITY_SET(identity->bus_id, "%s", pci_address(address).text);
	IDENTITY_SET(identity->name, "%.*s", (int)sizeof(identity->name) - 1, description->name);
	/* PoCL gives a processor the id of its maker's GPUs. */
	if (*identity->bus_id)
		IDENTITY_SET(identity->vendor, "%s", pci_vendor_name(description->pci_vendor));
	spell_uuid(description->uuid, identity);
	identity_sanitize(identity);
}

struct agent_stream *agent_devices_stream(struct agent_devices *devices,
					  const struct agent_work *work)
{
	const uint64_t parts[] = { work->hook, work->device, work->stream };
	uint64_t key = hash_bytes(parts, sizeof(parts), 0);
	struct agent_stream *stream = hashmap_get(&devices->streams, key);
	if (!stream && devices->streams.count < MAX_STREAMS) {
		stream = NEW(struct agent_stream);
		stream->number = work->hook == AGENT_CUDA ? work->stream : ++devices->queue_count;
		hashmap_put(&devices->streams, key, stream);
	}
	return stream;
}

int agent_devices_number(const struct agent_devices *devices, struct known_agent_device *device,
			 struct registry *registry, int pid)
{
	if (device->number != NO_DEVICE)
		return device->number;
	/* With nothing but a name, such as a processor has, equal ones count in order of use. */
	int namesakes = 0;
	vector_for_each(other, &devices->devices)
		namesakes += (*other)->number != NO_DEVICE &&
			     !strcmp((*other)->identity.name, device->identity.name);
	struct device_identity identity = device->identity;
	if (*identity.uuid || *identity.bus_id)
		IDENTITY_SET(identity.key, "%s", *identity.uuid ? identity.uuid : identity.bus_id);
	else if (*identity.name)
		IDENTITY_SET(identity.key, "%d %.80s", namesakes, identity.name);
	else
		IDENTITY_SET(identity.key, "pid %d: %d %" PRIx64, pid, device->hook, device->id);
	device->number = registry_add_by_agent(registry, &identity);
	return device->number;
}
