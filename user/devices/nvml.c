/* NVIDIA's GPUs and their MIG instances, through NVML: which there are, and when each is read. */
#include <fcntl.h>

#include "devices/backend.h"
#include "devices/nvml_gauges.h"
#include "devices/nvml_processes.h"
#include "devices/nvml_rates.h"
#include "devices/sysfs.h"

#define DRIVER_DEVICES "bus/pci/drivers/nvidia/*:*"

enum { MAX_GPUS = 64, MAX_INSTANCES = 64, XID_WAIT_MS = 1000 };

struct instance {
	int device;
	struct nvml_gpm gpm;
	bool is_listed;
};

struct nvml {
	const char *sysfs;
	bool is_initialised;
	struct nvml_gpu gpus[MAX_GPUS];
	atomic_int count;
	nvml_handle events;
};

#define for_each_awake(gpu, nvml)                                                                  \
	for (struct nvml_gpu *gpu = (nvml)->gpus; (gpu) < (nvml)->gpus + (nvml)->count; (gpu)++)   \
		if (!sysfs_is_suspended((gpu)->sysfs_fd))

static struct device_identity identify(nvml_handle handle, struct pci_address address)
{
	struct device_identity identity = { .vendor = "NVIDIA" };
	if (CALL(DeviceGetName, handle, identity.name, sizeof(identity.name) - 1))
		*identity.name = '\0';
	if (CALL(DeviceGetUUID, handle, identity.uuid, sizeof(identity.uuid) - 1))
		*identity.uuid = '\0';
	IDENTITY_SET(identity.bus_id, "%s", address.text);
	IDENTITY_SET(identity.key, "%s", *address.text ? address.text : identity.uuid);
	return identity;
}

static bool has_mig_on(nvml_handle handle)
{
	uint32_t mode = 0, pending_mode;
	return !CALL(DeviceGetMigMode, handle, &mode, &pending_mode) && mode;
}

static void add_gpu(struct nvml *nvml, struct readings *readings, uint32_t index)
{
	struct nvml_gpu *gpu = &nvml->gpus[nvml->count];
	int result = CALL(DeviceGetHandleByIndex_v2, index, &gpu->handle);
	if (result) {
		readings_warn(readings, "none for NVML's device %u: %s", index,
			      nvml_explain(result));
		return;
	}
	struct nvml_pci pci = { 0 };
	if (!CALL(DeviceGetPciInfo_v3, gpu->handle, &pci)) {
		pci.bus_id[sizeof(pci.bus_id) - 1] = '\0';
		gpu->address = pci_address(pci.bus_id);
	}
	AUTO_FREE char *folder =
		must_format("%s/bus/pci/devices/%s", nvml->sysfs, gpu->address.text);
	gpu->sysfs_fd = *gpu->address.text ? sysfs_folder(AT_FDCWD, folder) : -1;

	struct device_identity identity = identify(gpu->handle, gpu->address);
	if (!*identity.key)
		IDENTITY_SET(identity.key, "%u", index);
	uint32_t minor;
	if (!CALL(DeviceGetMinorNumber, gpu->handle, &minor))
		identity.minor_plus_one = (int)(minor + 1);
	identity.has_partitions = has_mig_on(gpu->handle);
	gpu->device = readings_add_device(readings, &identity);
	uint32_t support[2] = { 1 };
	gpu->has_gpm = !CALL(GpmQueryDeviceSupport, gpu->handle, support) && support[1];
	/* With no other kind of event: one that is unsupported would cancel them all. */
	if (nvml->events)
		(void)CALL(DeviceRegisterEvents, gpu->handle, NVML_XID_EVENT, nvml->events);
	nvml->count++;
}

static bool is_any_suspended(const struct nvml *nvml)
{
	glob_t folders = sysfs_glob(nvml->sysfs, DRIVER_DEVICES);
	bool found = false;
	for (size_t i = 0; i < folders.gl_pathc && !found; i++) {
		AUTO_CLOSE int fd = sysfs_folder(AT_FDCWD, folders.gl_pathv[i]);
		found = sysfs_is_suspended(fd);
	}
	globfree(&folders);
	return found;
}

/* So that the trace has the GPUs, and says why they have no values. */
static void add_unpolled(const struct nvml *nvml, struct readings *readings)
{
	glob_t folders = sysfs_glob(nvml->sysfs, DRIVER_DEVICES);
	for (size_t i = 0; i < folders.gl_pathc; i++) {
		AUTO_CLOSE int fd = sysfs_folder(AT_FDCWD, folders.gl_pathv[i]);
		struct device_identity identity = { .vendor = "NVIDIA" };
		IDENTITY_SET(identity.bus_id, "%s",
			     pci_address(basename(folders.gl_pathv[i])).text);
		IDENTITY_SET(identity.key, "%s", identity.bus_id);
		bool is_suspended = sysfs_is_suspended(fd);
		readings_put_away(readings, readings_add_device(readings, &identity),
				  is_suspended ? "suspended" : "beside a suspended GPU");
		if (is_suspended)
			readings_warn(
				readings,
				"none while %s is suspended, since starting NVML would wake it",
				identity.bus_id);
	}
	globfree(&folders);
}

static struct error *initialise(struct nvml *nvml, struct readings *readings)
{
	nvml->is_initialised = true;
	uint32_t count = 0;
	int result = CALL(Init_v2);
	if (!result)
		result = CALL(DeviceGetCount_v2, &count);
	if (result == NVML_NO_DRIVER || (!result && !count))
		return backend_absent();
	if (result)
		return error_create("NVML does not start: %s (%d)", nvml_explain(result), result);
	if (CALL(EventSetCreate, &nvml->events))
		nvml->events = NULL;
	for (uint32_t index = 0; index < MIN(count, MAX_GPUS); index++)
		add_gpu(nvml, readings, index);
	return NULL;
}

static struct error *open_nvml(const struct backend_options *options, struct readings *readings,
			       void **state_out)
{
	struct error *err = nvml_load();
	if (err)
		return err;
	struct nvml *nvml = *state_out = NEW(struct nvml);
	nvml->sysfs = options->sysfs;
	if (!is_any_suspended(nvml))
		return initialise(nvml, readings);
	add_unpolled(nvml, readings);
	return NULL;
}

static void sample_gauges(void *state, struct readings *readings)
{
	struct nvml *nvml = state;
	struct error *err =
		nvml->is_initialised || is_any_suspended(nvml) ? NULL : initialise(nvml, readings);
	if (err)
		readings_warn(readings, "%s", err->message);
	error_destroy(err);
	for (struct nvml_gpu *gpu = nvml->gpus; gpu < nvml->gpus + nvml->count; gpu++) {
		if (sysfs_is_suspended(gpu->sysfs_fd))
			readings_put_away(readings, gpu->device, "suspended");
		else
			nvml_put_gauges(readings, gpu);
		readings_flush_if_slow(readings);
	}
}

static void sample_rates(void *state, struct readings *readings)
{
	struct nvml *nvml = state;
	for (struct nvml_gpu *gpu = nvml->gpus; gpu < nvml->gpus + nvml->count; gpu++) {
		if (sysfs_is_suspended(gpu->sysfs_fd))
			nvml_forget_rates(gpu);
		else
			nvml_put_rates(readings, gpu);
	}
}

static void sample_pcie(void *state, struct readings *readings)
{
	for_each_awake(gpu, (struct nvml *)state) {
		nvml_put_pcie(readings, gpu);
		readings_flush_if_slow(readings);
	}
}

static void put_instance(struct readings *readings, struct nvml_gpu *gpu, nvml_handle handle)
{
	struct device_identity identity = identify(handle, gpu->address);
	if (!*identity.uuid)
		return;
	identity.is_partition = true;
	IDENTITY_SET(identity.key, "%s", identity.uuid);
	uint64_t key = hash_string(identity.uuid, 0);
	struct instance *instance = hashmap_get(&gpu->instances, key);
	if (!instance) {
		instance = NEW(struct instance);
		instance->device = readings_add_device(readings, &identity);
		hashmap_put(&gpu->instances, key, instance);
	}
	instance->is_listed = true;
	nvml_put_memory(readings, instance->device, handle);
	nvml_put_process_memory(readings, instance->device, handle);
	uint32_t id;
	if (readings_want_any(readings, GPM_COUNTERS | COUNTER_BIT(COUNTER_UTILISATION)) &&
	    !CALL(DeviceGetGpuInstanceId, handle, &id))
		nvml_put_gpm(readings, gpu, &id, instance->device, &instance->gpm);
}

/* A handle dies with its instance and may be given to another, so none is kept. */
static bool put_instances(struct readings *readings, struct nvml_gpu *gpu)
{
	uint32_t count = 0;
	bool has_mig =
		has_mig_on(gpu->handle) && !CALL(DeviceGetMaxMigDeviceCount, gpu->handle, &count);
	for (uint32_t index = 0; has_mig && index < MIN(count, MAX_INSTANCES); index++) {
		nvml_handle handle;
		if (!CALL(DeviceGetMigDeviceHandleByIndex, gpu->handle, index, &handle))
			put_instance(readings, gpu, handle);
	}
	hashmap_for_each(entry, &gpu->instances) {
		struct instance *instance = entry->value;
		if (!instance->is_listed) {
			readings_put_away(readings, instance->device, "gone");
			instance->gpm.time_ns = 0;
		}
		instance->is_listed = false;
	}
	return has_mig;
}

static void sample_users(void *state, struct readings *readings)
{
	for_each_awake(gpu, (struct nvml *)state) {
		if (put_instances(readings, gpu))
			continue;
		nvml_put_process_memory(readings, gpu->device, gpu->handle);
		if (readings_want(readings, COUNTER_PROCESS_UTILISATION))
			nvml_put_process_load(readings, gpu);
	}
}

static void wait_for_xid(void *state, struct readings *readings)
{
	struct nvml *nvml = state;
	struct nvml_event event = { 0 };
	int result = nvml->count && nvml->events
			     ? CALL(EventSetWait_v2, nvml->events, &event, XID_WAIT_MS)
			     : NVML_NO_FUNCTION;
	if (result && result != NVML_TIMED_OUT)
		clock_sleep(XID_WAIT_MS * NS_PER_MS);
	for (int i = 0; !result && event.type & NVML_XID_EVENT && i < nvml->count; i++) {
		if (nvml->gpus[i].handle == event.device)
			readings_put_xid(readings, nvml->gpus[i].device, event.data);
	}
}

const struct backend nvml_backend = {
	.name = "NVML",
	.gives_host_pids = true,
	.open = open_nvml,
	.paces = {
		{ sample_gauges },
		{ sample_rates, 200 * NS_PER_MS, GPM_COUNTERS | PCIE_COUNTERS | LINK_COUNTERS },
		{ sample_pcie, NS_PER_S, PCIE_COUNTERS },
		{ sample_users, 400 * NS_PER_MS },
		{ wait_for_xid, 10 * NS_PER_MS, .is_continuous = true },
	},
};
