/* NVIDIA's GPUs and their MIG instances, through NVML. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdatomic.h>

#include "base/hashmap.h"
#include "devices/backend.h"
#include "devices/nvml_abi.h"
#include "devices/sysfs.h"
#include "devices/vendor_library.h"

/* NVML wants more than 100 ms between two GPM samples. */
#define MIN_GPM_INTERVAL_NS (110 * NS_PER_MS)
#define DRIVER_DEVICES "bus/pci/drivers/nvidia/*:*"
#define LOAD_LIFETIME_NS (2 * NS_PER_S)

enum { MAX_GPUS = 64, MAX_INSTANCES = 64, MAX_PROCESSES = 4096, XID_WAIT_MS = 1000 };

#define PCIE_COUNTERS (COUNTER_BIT(COUNTER_PCIE_SENT) | COUNTER_BIT(COUNTER_PCIE_RECEIVED))
#define LINK_COUNTERS (COUNTER_BIT(COUNTER_LINK_SENT) | COUNTER_BIT(COUNTER_LINK_RECEIVED))
#define GPM_COUNTERS                                                                               \
	(COUNTER_BIT(COUNTER_SM_BUSY) | COUNTER_BIT(COUNTER_SM_OCCUPANCY) |                        \
	 COUNTER_BIT(COUNTER_TENSOR_BUSY) | COUNTER_BIT(COUNTER_MEMORY_BANDWIDTH))

/* The library is one for the whole process. */
static struct {
#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
	NVML_FUNCTIONS(DECLARE)
	const char *(*ErrorString)(int);
} api;

#define CALL(name, ...) (api.name ? api.name(__VA_ARGS__) : NVML_NO_FUNCTION)
/* For a function that returns one number through its last argument. */
#define READ(type, name, ...)                                                                      \
	({                                                                                         \
		type number = 0;                                                                   \
		CALL(name, __VA_ARGS__, &number) ? NAN : (double)number;                           \
	})

struct gpm {
	nvml_handle samples[2]; /* The latest first. */
	uint64_t time_ns;	/* Of the latest; or 0. */
};

struct instance {
	int device;
	struct gpm gpm;
	bool is_listed;
};

/* Each of the fields that change belongs to one pace. */
struct gpu {
	nvml_handle handle;
	int device, sysfs_fd;
	struct pci_address address;
	bool has_gpm;
	atomic_bool has_pcie_from_gpm;
	struct rate link_rates[2];
	struct gpm gpm;
	struct hashmap instances; /* By UUID. */
	uint64_t last_load_us, last_load_ns;
};

struct nvml {
	const char *sysfs;
	bool is_initialised;
	struct gpu gpus[MAX_GPUS];
	atomic_int count;
	nvml_handle events;
};

#define for_each_awake(gpu, nvml)                                                                  \
	for (struct gpu *gpu = (nvml)->gpus; (gpu) < (nvml)->gpus + (nvml)->count; (gpu)++)        \
		if (!sysfs_is_suspended((gpu)->sysfs_fd))

static const char *explain(int result)
{
	const char *text = api.ErrorString ? api.ErrorString(result) : NULL;
	return text ? text : "unknown error";
}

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

static void add_gpu(struct nvml *nvml, struct readings *readings, uint32_t index)
{
	struct gpu *gpu = &nvml->gpus[nvml->count];
	int result = CALL(DeviceGetHandleByIndex_v2, index, &gpu->handle);
	if (result) {
		readings_warn(readings, "none for NVML's device %u: %s", index, explain(result));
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
		return error_create("NVML does not start: %s (%d)", explain(result), result);
	if (CALL(EventSetCreate, &nvml->events))
		nvml->events = NULL;
	for (uint32_t index = 0; index < MIN(count, MAX_GPUS); index++)
		add_gpu(nvml, readings, index);
	return NULL;
}

static struct error *open_nvml(const struct backend_options *options, struct readings *readings,
			       void **state_out)
{
	void *library;
	struct error *err = vendor_library_open((const char *[]){ "libnvidia-ml.so.1", NULL },
						(const char *[]){ NULL }, &library);
	if (err)
		return err;
#define RESOLVE(name, ...) VENDOR_RESOLVE(library, api.name, "nvml" #name);
	NVML_FUNCTIONS(RESOLVE)
	RESOLVE(ErrorString)

	struct nvml *nvml = *state_out = NEW(struct nvml);
	nvml->sysfs = options->sysfs;
	if (!is_any_suspended(nvml))
		return initialise(nvml, readings);
	add_unpolled(nvml, readings);
	return NULL;
}

static double field_value(const struct nvml_field *field)
{
	const double by_type[] = { field->real,	       field->u32,	   (double)field->u64,
				   (double)field->u64, (double)field->i64, field->i32,
				   field->u16 };
	return field->result || (size_t)field->type >= ARRAY_SIZE(by_type) ? NAN
									   : by_type[field->type];
}

static double read_field(nvml_handle handle, uint32_t id, uint32_t scope)
{
	struct nvml_field field = { id, scope, .result = NVML_NO_FUNCTION };
	return CALL(DeviceGetFieldValues, handle, 1, &field) ? NAN : field_value(&field);
}

static void put_memory(struct readings *readings, int device, nvml_handle handle)
{
	if (!readings_want_any(readings, MEMORY_COUNTERS))
		return;
	/* The first version counts the driver's reserve as used, so it only stands in for a lack.
	 */
	struct nvml_memory_v2 v2 = { NVML_VERSION_OF(struct nvml_memory_v2, 2) };
	struct nvml_memory_v1 v1 = { 0 };
	int result = api.DeviceGetMemoryInfo_v2 ? api.DeviceGetMemoryInfo_v2(handle, &v2)
						: CALL(DeviceGetMemoryInfo, handle, &v1);
	bool is_known = !result && v1.total + v2.total;
	readings_put(readings, device, COUNTER_MEMORY_USED,
		     is_known ? (double)(v1.used + v2.used) : NAN);
	readings_put(readings, device, COUNTER_MEMORY_TOTAL,
		     is_known ? (double)(v1.total + v2.total) : NAN);
}

static void put_throttling(struct readings *readings, const struct gpu *gpu)
{
	if (!readings_want_any(readings, THROTTLE_COUNTERS))
		return;
	uint64_t reasons = 0;
	int result = api.DeviceGetCurrentClocksEventReasons
			     ? api.DeviceGetCurrentClocksEventReasons(gpu->handle, &reasons)
			     : CALL(DeviceGetCurrentClocksThrottleReasons, gpu->handle, &reasons);
	readings_put(readings, gpu->device, COUNTER_THROTTLE_REASONS,
		     result ? NAN : (double)reasons);
	const uint64_t masks[] = { NVML_REASONS_OF_POWER, NVML_REASONS_OF_HEAT,
				   NVML_REASONS_OF_HARDWARE };
	for (size_t i = 0; i < ARRAY_SIZE(masks); i++)
		readings_put(readings, gpu->device, COUNTER_THROTTLED_BY_POWER + i,
			     result		  ? NAN
			     : reasons & masks[i] ? 100
						  : 0);
}

static double read_temperature(nvml_handle handle)
{
	struct nvml_temperature reading = { NVML_VERSION_OF(struct nvml_temperature, 1) };
	return CALL(DeviceGetTemperatureV, handle, &reading)
		       ? READ(uint32_t, DeviceGetTemperature, handle, 0)
		       : reading.celsius;
}

static double read_gauge(nvml_handle handle, enum counter counter)
{
	double value;
	switch (counter) {
	case COUNTER_CLOCK:
		return READ(uint32_t, DeviceGetClockInfo, handle, NVML_GRAPHICS_CLOCK);
	case COUNTER_MEMORY_CLOCK:
		return READ(uint32_t, DeviceGetClockInfo, handle, NVML_MEMORY_CLOCK);
	case COUNTER_POWER:
		/* The function's is a mean over a second on most GPUs. */
		value = read_field(handle, NVML_FIELD_INSTANT_POWER, 0);
		return (isnan(value) ? READ(uint32_t, DeviceGetPowerUsage, handle) : value) / 1000;
	case COUNTER_POWER_LIMIT:
		return READ(uint32_t, DeviceGetEnforcedPowerLimit, handle) / 1000;
	case COUNTER_ENERGY:
		return READ(uint64_t, DeviceGetTotalEnergyConsumption, handle) / 1000;
	case COUNTER_TEMPERATURE:
		return read_temperature(handle);
	default:
		/* GPUs without that sensor answer 0. */
		value = read_field(handle, NVML_FIELD_MEMORY_TEMPERATURE, 0);
		return value == 0 ? NAN : value;
	}
}

static void put_gauges(struct readings *readings, const struct gpu *gpu)
{
	static const enum counter gauges[] = { COUNTER_CLOCK,
					       COUNTER_MEMORY_CLOCK,
					       COUNTER_POWER,
					       COUNTER_POWER_LIMIT,
					       COUNTER_ENERGY,
					       COUNTER_TEMPERATURE,
					       COUNTER_MEMORY_TEMPERATURE };
	uint32_t rates[2] = { 0 };
	int result = CALL(DeviceGetUtilizationRates, gpu->handle, rates);
	if (result == NVML_LOST) {
		readings_put_away(readings, gpu->device, "off the bus");
		return;
	}
	readings_put(readings, gpu->device, COUNTER_UTILISATION, result ? NAN : (double)rates[0]);
	readings_put(readings, gpu->device, COUNTER_MEMORY_UTILISATION,
		     result ? NAN : (double)rates[1]);
	put_memory(readings, gpu->device, gpu->handle);
	for (size_t i = 0; i < ARRAY_SIZE(gauges); i++) {
		if (readings_want(readings, gauges[i]))
			readings_put(readings, gpu->device, gauges[i],
				     read_gauge(gpu->handle, gauges[i]));
	}
	put_throttling(readings, gpu);
}

static void sample_gauges(void *state, struct readings *readings)
{
	struct nvml *nvml = state;
	struct error *err =
		nvml->is_initialised || is_any_suspended(nvml) ? NULL : initialise(nvml, readings);
	if (err)
		readings_warn(readings, "%s", err->message);
	error_destroy(err);
	for (struct gpu *gpu = nvml->gpus; gpu < nvml->gpus + nvml->count; gpu++) {
		if (sysfs_is_suspended(gpu->sysfs_fd))
			readings_put_away(readings, gpu->device, "suspended");
		else
			put_gauges(readings, gpu);
		readings_flush_if_slow(readings);
	}
}

static bool take_gpm_sample(const struct gpu *gpu, const uint32_t *instance_id, struct gpm *gpm)
{
	nvml_handle sample = gpm->samples[1];
	if (!sample && CALL(GpmSampleAlloc, &sample))
		return false;
	gpm->samples[1] = gpm->samples[0];
	gpm->samples[0] = sample;
	return !(instance_id ? CALL(GpmMigSampleGet, gpu->handle, *instance_id, sample)
			     : CALL(GpmSampleGet, gpu->handle, sample));
}

/* `instance_id` is NULL for the whole GPU. */
static void put_gpm(struct readings *readings, struct gpu *gpu, const uint32_t *instance_id,
		    int device, struct gpm *gpm)
{
	/* An instance has no other utilisation, and no PCIe link of its own. */
	static const struct {
		uint32_t metric;
		enum counter counter;
		bool of_gpu, of_instance;
		double factor;
	} rows[] = {
		{ NVML_METRIC_ANY_ENGINE, COUNTER_UTILISATION, false, true, 1 },
		{ NVML_METRIC_SM, COUNTER_SM_BUSY, true, true, 1 },
		{ NVML_METRIC_OCCUPANCY, COUNTER_SM_OCCUPANCY, true, true, 1 },
		{ NVML_METRIC_TENSOR, COUNTER_TENSOR_BUSY, true, true, 1 },
		{ NVML_METRIC_DRAM, COUNTER_MEMORY_BANDWIDTH, true, true, 1 },
		{ NVML_METRIC_PCIE_SENT_MIB, COUNTER_PCIE_SENT, true, false, 1 << 20 },
		{ NVML_METRIC_PCIE_RECEIVED_MIB, COUNTER_PCIE_RECEIVED, true, false, 1 << 20 },
	};
	uint64_t since_ns = gpm->time_ns;
	if (!gpu->has_gpm || clock_now_ns() - since_ns < MIN_GPM_INTERVAL_NS)
		return;
	gpm->time_ns = take_gpm_sample(gpu, instance_id, gpm) ? clock_now_ns() : 0;

	static _Thread_local struct nvml_metrics request;
	request.version = 1;
	request.count = ARRAY_SIZE(rows);
	request.earlier = gpm->samples[1];
	request.later = gpm->samples[0];
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		request.metrics[i] = (struct nvml_metric){ rows[i].metric, NVML_NO_FUNCTION };
	bool is_read = since_ns && gpm->time_ns && !CALL(GpmMetricsGet, &request);
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		double value =
			is_read && !request.metrics[i].result ? request.metrics[i].value : NAN;
		bool is_pcie = PCIE_COUNTERS & COUNTER_BIT(rows[i].counter);
		if (is_pcie && !instance_id && since_ns)
			gpu->has_pcie_from_gpm = !isnan(value);
		if ((instance_id ? rows[i].of_instance : rows[i].of_gpu) &&
		    !(is_pcie && isnan(value)))
			readings_put_since(readings, device, rows[i].counter,
					   value * rows[i].factor, since_ns);
	}
}

static void sample_rates(void *state, struct readings *readings)
{
	enum { ALL_LINKS = UINT32_MAX };
	struct nvml *nvml = state;
	for (struct gpu *gpu = nvml->gpus; gpu < nvml->gpus + nvml->count; gpu++) {
		/* No mean may reach across a suspension. */
		if (sysfs_is_suspended(gpu->sysfs_fd)) {
			gpu->gpm.time_ns = gpu->link_rates[0].time_ns = gpu->link_rates[1].time_ns =
				0;
			continue;
		}
		if (readings_want_any(readings, GPM_COUNTERS | PCIE_COUNTERS))
			put_gpm(readings, gpu, NULL, gpu->device, &gpu->gpm);
		for (int i = 0; i < 2 && readings_want_any(readings, LINK_COUNTERS); i++)
			readings_put_rate(
				readings, gpu->device, COUNTER_LINK_SENT + i, &gpu->link_rates[i],
				read_field(gpu->handle, NVML_FIELD_LINK_SENT_KIB + i, ALL_LINKS) *
					1024);
	}
}

/* Each call counts for 20 ms. */
static void sample_pcie(void *state, struct readings *readings)
{
	for_each_awake(gpu, (struct nvml *)state) {
		for (int i = 0; i < 2 && !gpu->has_pcie_from_gpm; i++) {
			double kib = READ(uint32_t, DeviceGetPcieThroughput, gpu->handle,
					  NVML_PCIE_SENT + i);
			if (!gpu->has_pcie_from_gpm)
				readings_put(readings, gpu->device, COUNTER_PCIE_SENT + i,
					     kib * 1024);
		}
		readings_flush_if_slow(readings);
	}
}

static void put_process_memory(struct readings *readings, int device, nvml_handle handle)
{
	if (!readings_want(readings, COUNTER_PROCESS_MEMORY))
		return;
	/* Not _v3, whose entries had another size in some drivers. The buffer has room to spare. */
	__typeof__(api.DeviceGetComputeRunningProcesses_v2)
		const lists[] = { api.DeviceGetComputeRunningProcesses_v2,
				  api.DeviceGetGraphicsRunningProcesses_v2,
				  api.DeviceGetMPSComputeRunningProcesses_v2 };
	static struct nvml_process processes[2 * MAX_PROCESSES];
	bool is_complete = true;
	for (size_t list = 0; list < ARRAY_SIZE(lists); list++) {
		uint32_t count = MAX_PROCESSES;
		bool is_read = lists[list] && !lists[list](handle, &count, processes) &&
			       count <= MAX_PROCESSES;
		is_complete = is_complete && (is_read || list);
		for (uint32_t i = 0; is_read && i < count; i++) {
			uint64_t bytes = processes[i].bytes;
			readings_put_process(readings, device, COUNTER_PROCESS_MEMORY,
					     (struct process_value){
						     (int)processes[i].pid,
						     bytes == UINT64_MAX ? NAN : (double)bytes });
			processes[i] = (struct nvml_process){ 0 };
		}
	}
	readings_end_processes(readings, device, COUNTER_PROCESS_MEMORY, is_complete);
}

static int compare_loads(const void *left, const void *right)
{
	const struct nvml_process_load *a = left, *b = right;
	return COMPARE(b->time_us, a->time_us);
}

static void put_process_load(struct readings *readings, struct gpu *gpu)
{
	static struct nvml_process_load loads[MAX_PROCESSES];
	uint32_t count = MAX_PROCESSES;
	int result =
		CALL(DeviceGetProcessUtilization, gpu->handle, loads, &count, gpu->last_load_us);
	/* Either all are idle, or the driver has not taken its next sample yet. */
	if (result == NVML_NOT_FOUND && clock_now_ns() - gpu->last_load_ns < LOAD_LIFETIME_NS)
		return;
	count = result || count > MAX_PROCESSES ? 0 : count;
	qsort(loads, count, sizeof(*loads), compare_loads);
	for (uint32_t i = 0; i < count; i++)
		readings_put_process(readings, gpu->device, COUNTER_PROCESS_UTILISATION,
				     (struct process_value){ (int)loads[i].pid, loads[i].sm });
	if (count) {
		gpu->last_load_us = loads[0].time_us;
		gpu->last_load_ns = clock_now_ns();
	}
	readings_end_processes(readings, gpu->device, COUNTER_PROCESS_UTILISATION,
			       !result || result == NVML_NOT_FOUND);
}

static void put_instance(struct readings *readings, struct gpu *gpu, nvml_handle handle)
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
	put_memory(readings, instance->device, handle);
	put_process_memory(readings, instance->device, handle);
	uint32_t id;
	if (readings_want_any(readings, GPM_COUNTERS | COUNTER_BIT(COUNTER_UTILISATION)) &&
	    !CALL(DeviceGetGpuInstanceId, handle, &id))
		put_gpm(readings, gpu, &id, instance->device, &instance->gpm);
}

/* A handle dies with its instance and may be given to another, so none is kept. */
static bool put_instances(struct readings *readings, struct gpu *gpu)
{
	uint32_t mode = 0, pending_mode, count = 0;
	bool has_mig = !CALL(DeviceGetMigMode, gpu->handle, &mode, &pending_mode) && mode &&
		       !CALL(DeviceGetMaxMigDeviceCount, gpu->handle, &count);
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
		put_process_memory(readings, gpu->device, gpu->handle);
		if (readings_want(readings, COUNTER_PROCESS_UTILISATION))
			put_process_load(readings, gpu);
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
