/* A stand-in for NVML, with the real header's types. Device N's values are in the folder N. */
#define NVML_NO_UNVERSIONED_FUNC_DEFS
#include <nvml.h>
#include <stddef.h>
#include <sys/mman.h>
#include <time.h>

#include "devices/nvml_abi.h"
#include "standins/values.h"

#define SAME_SIZE(ours, theirs) _Static_assert(sizeof(struct ours) == sizeof(theirs), #ours)
#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
	_Static_assert(offsetof(struct ours, our_field) == offsetof(theirs, their_field),          \
		       #our_field)
#define SAME(ours, theirs) _Static_assert((long long)(ours) == (long long)(theirs), #ours)

SAME_SIZE(nvml_pci, nvmlPciInfo_t);
SAME_SIZE(nvml_memory_v1, nvmlMemory_t);
SAME_SIZE(nvml_memory_v2, nvmlMemory_v2_t);
SAME_SIZE(nvml_temperature, nvmlTemperature_t);
SAME_SIZE(nvml_process, nvmlProcessInfo_v2_t);
SAME_SIZE(nvml_process_load, nvmlProcessUtilizationSample_t);
SAME_SIZE(nvml_field, nvmlFieldValue_t);
SAME_SIZE(nvml_event, nvmlEventData_t);
SAME_SIZE(nvml_metric, nvmlGpmMetric_t);
SAME_FIELD(nvml_metrics, metrics, nvmlGpmMetricsGet_t, metrics);
_Static_assert(sizeof(struct nvml_metrics) >= sizeof(nvmlGpmMetricsGet_t), "room for all metrics");
SAME(NVML_NOT_FOUND, NVML_ERROR_NOT_FOUND);
SAME(NVML_NO_DRIVER, NVML_ERROR_DRIVER_NOT_LOADED);
SAME(NVML_TIMED_OUT, NVML_ERROR_TIMEOUT);
SAME(NVML_LOST, NVML_ERROR_GPU_IS_LOST);
SAME(NVML_REASONS_OF_POWER,
     nvmlClocksEventReasonSwPowerCap | nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
SAME(NVML_REASONS_OF_HEAT,
     nvmlClocksEventReasonSwThermalSlowdown | nvmlClocksThrottleReasonHwThermalSlowdown);

enum { MAX_DEVICES = 16, MAX_NUMBERS = 256, GPM_INTERVAL_NS = 100000000, PCIE_COUNT_US = 20000 };

struct nvmlDevice_st {
	char folder[24];
};

struct nvmlGpmSample_st {
	struct nvmlDevice_st device;
	long long time_ns;
};

static struct nvmlDevice_st root = { "." }, devices[MAX_DEVICES], instances[MAX_DEVICES];
static bool is_started, reports_xids[MAX_DEVICES];

static nvmlReturn_t result_of(const struct value *value)
{
	return value->error == NO_VALUE ? NVML_ERROR_NOT_SUPPORTED : (nvmlReturn_t)value->error;
}

static nvmlReturn_t get(nvmlDevice_t device, const char *name, unsigned long long *numbers,
			size_t count)
{
	require(is_started);
	const struct value *value = value_of(device->folder, name);
	memset(numbers, 0, count * sizeof(*numbers));
	value_numbers(value, numbers, count);
	return result_of(value);
}

/* A call that fails leaves something that would pass for a value. */
static nvmlReturn_t get_small(nvmlDevice_t device, const char *name, unsigned int *out)
{
	unsigned long long number;
	nvmlReturn_t result = get(device, name, &number, 1);
	*out = result ? 13 : number;
	return result;
}

static nvmlReturn_t get_text(nvmlDevice_t device, const char *name, char *text, unsigned int size)
{
	const struct value *value = value_of(device->folder, name);
	if (strlen(value->text) >= size)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	memcpy(text, value->text, strlen(value->text) + 1);
	return result_of(value);
}

/* A plain name is the oldest ABI, and some drivers' _v3 lists had another stride. */
#define FORBID(name)                                                                               \
	void forbidden_##name(void) __asm__(#name);                                                \
	void forbidden_##name(void)                                                                \
	{                                                                                          \
		abort();                                                                           \
	}
FORBID(nvmlInit)
FORBID(nvmlDeviceGetCount)
FORBID(nvmlDeviceGetHandleByIndex)
FORBID(nvmlDeviceGetPciInfo)
FORBID(nvmlEventSetWait)
FORBID(nvmlDeviceGetComputeRunningProcesses)
FORBID(nvmlDeviceGetComputeRunningProcesses_v3)

const char *nvmlErrorString(nvmlReturn_t result)
{
	return result == NVML_ERROR_NO_PERMISSION	      ? "Insufficient Permissions"
	       : result == NVML_ERROR_LIB_RM_VERSION_MISMATCH ? "Driver/library version mismatch"
							      : "Unknown Error";
}

nvmlReturn_t nvmlInit_v2(void)
{
	puts("what a library prints goes nowhere");
	fflush(stdout);
	is_started = true;
	return result_of(value_of(".", "init"));
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned int *count)
{
	return get_small(&root, "count", count);
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned int index, nvmlDevice_t *device)
{
	*device = &devices[index % MAX_DEVICES];
	snprintf((*device)->folder, sizeof((*device)->folder), "%u", index);
	return value_of((*device)->folder, "name")->error == NVML_ERROR_NO_PERMISSION
		       ? NVML_ERROR_NO_PERMISSION
		       : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetName(nvmlDevice_t device, char *name, unsigned int length)
{
	return get_text(device, "name", name, length);
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned int length)
{
	return get_text(device, "uuid", uuid, length);
}

nvmlReturn_t nvmlDeviceGetMinorNumber(nvmlDevice_t device, unsigned int *minorNumber)
{
	return get_small(device, "minor", minorNumber);
}

nvmlReturn_t nvmlDeviceGetPciInfo_v3(nvmlDevice_t device, nvmlPciInfo_t *pci)
{
	return get_text(device, "pci", pci->busId, sizeof(pci->busId));
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *utilization)
{
	unsigned long long rates[2];
	nvmlReturn_t result = get(device, "rates", rates, 2);
	*utilization = (nvmlUtilization_t){ rates[0], rates[1] };
	return result;
}

/* The value has the total, what the driver has reserved, and what is used. */
nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory)
{
	unsigned long long bytes[3];
	nvmlReturn_t result = get(device, "memory", bytes, 3);
	*memory = (nvmlMemory_t){ .total = bytes[0],
				  .free = bytes[0] - bytes[1] - bytes[2],
				  .used = bytes[1] + bytes[2] };
	return result;
}

nvmlReturn_t nvmlDeviceGetClockInfo(nvmlDevice_t device, nvmlClockType_t type, unsigned int *clock)
{
	return get_small(device,
			 type == NVML_CLOCK_GRAPHICS ? "clock"
			 : type == NVML_CLOCK_MEM    ? "memory_clock"
						     : "other",
			 clock);
}

nvmlReturn_t nvmlDeviceGetPowerUsage(nvmlDevice_t device, unsigned int *power)
{
	return get_small(device, "mean_power", power);
}

nvmlReturn_t nvmlDeviceGetEnforcedPowerLimit(nvmlDevice_t device, unsigned int *limit)
{
	return get_small(device, "power_limit", limit);
}

nvmlReturn_t nvmlDeviceGetTotalEnergyConsumption(nvmlDevice_t device, unsigned long long *energy)
{
	return get(device, "energy", energy, 1);
}

static long long read_clock(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* Adds what the sleep has cost to the 8 bytes of $STANDIN_CPU_FILE, for a benchmark to set aside.
 */
static void sleep_aside(unsigned int microseconds)
{
	static long long *total_ns = MAP_FAILED;
	const char *path = getenv("STANDIN_CPU_FILE");
	if (path && total_ns == MAP_FAILED)
		total_ns = mmap(NULL, sizeof(*total_ns), PROT_READ | PROT_WRITE, MAP_SHARED,
				open(path, O_RDWR), 0);
	long long before_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
	usleep(microseconds);
	if (total_ns != MAP_FAILED)
		*total_ns += read_clock(CLOCK_THREAD_CPUTIME_ID) - before_ns;
}

nvmlReturn_t nvmlDeviceGetPcieThroughput(nvmlDevice_t device, nvmlPcieUtilCounter_t counter,
					 unsigned int *value)
{
	sleep_aside(PCIE_COUNT_US);
	return get_small(device, counter == NVML_PCIE_UTIL_TX_BYTES ? "pcie_tx" : "pcie_rx", value);
}

static const char *field_name(const nvmlFieldValue_t *field)
{
	bool is_all_links = field->scopeId == UINT32_MAX;
	switch (field->fieldId) {
	case NVML_FI_DEV_MEMORY_TEMP:
		return "memory_temperature";
	case NVML_FI_DEV_POWER_INSTANT:
		return field->scopeId ? "module_power" : "instant_power";
	case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX:
		return is_all_links ? "nvlink_tx" : "one_link";
	case NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX:
		return is_all_links ? "nvlink_rx" : "one_link";
	default:
		return "other";
	}
}

/* The call succeeds although a field fails, and a small value leaves the union's other half. */
nvmlReturn_t nvmlDeviceGetFieldValues(nvmlDevice_t device, int valuesCount,
				      nvmlFieldValue_t *values)
{
	for (nvmlFieldValue_t *field = values; field < values + valuesCount; field++) {
		unsigned long long number;
		field->nvmlReturn = get(device, field_name(field), &number, 1);
		bool is_wide = field->scopeId == UINT32_MAX;
		field->valueType =
			is_wide ? NVML_VALUE_TYPE_UNSIGNED_LONG_LONG : NVML_VALUE_TYPE_UNSIGNED_INT;
		field->value.ullVal = is_wide ? number : number | 0xdeadULL << 32;
	}
	return NVML_SUCCESS;
}

/* The value lists a pid and its bytes for each process. */
static nvmlReturn_t list_processes(nvmlDevice_t device, const char *name, unsigned int *count,
				   nvmlProcessInfo_v2_t *infos)
{
	unsigned long long numbers[MAX_NUMBERS];
	const struct value *value = value_of(device->folder, name);
	unsigned int capacity = *count;
	*count = value_numbers(value, numbers, MAX_NUMBERS) / 2;
	if (*count > capacity)
		return NVML_ERROR_INSUFFICIENT_SIZE;
	for (size_t i = 0; i < *count; i++)
		infos[i] = (nvmlProcessInfo_v2_t){ numbers[2 * i], numbers[2 * i + 1], UINT32_MAX,
						   UINT32_MAX };
	return result_of(value);
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v2(nvmlDevice_t device, unsigned int *infoCount,
						     nvmlProcessInfo_v2_t *infos)
{
	return list_processes(device, "compute", infoCount, infos);
}

nvmlReturn_t nvmlDeviceGetGraphicsRunningProcesses_v2(nvmlDevice_t device, unsigned int *infoCount,
						      nvmlProcessInfo_v2_t *infos)
{
	return list_processes(device, "graphics", infoCount, infos);
}

/* The value lists a pid, a time and a percentage for each sample. */
nvmlReturn_t nvmlDeviceGetProcessUtilization(nvmlDevice_t device,
					     nvmlProcessUtilizationSample_t *utilization,
					     unsigned int *processSamplesCount,
					     unsigned long long lastSeenTimeStamp)
{
	unsigned long long numbers[MAX_NUMBERS];
	const struct value *value = value_of(device->folder, "loads");
	size_t count = value_numbers(value, numbers, MAX_NUMBERS);
	*processSamplesCount = 0;
	for (size_t i = 0; i + 2 < count; i += 3) {
		if (numbers[i + 1] > lastSeenTimeStamp)
			utilization[(*processSamplesCount)++] =
				(nvmlProcessUtilizationSample_t){ numbers[i], numbers[i + 1],
								  numbers[i + 2] };
	}
	return value->error	      ? result_of(value)
	       : *processSamplesCount ? NVML_SUCCESS
				      : NVML_ERROR_NOT_FOUND;
}

nvmlReturn_t nvmlDeviceGetMigMode(nvmlDevice_t device, unsigned int *currentMode,
				  unsigned int *pendingMode)
{
	*pendingMode = NVML_DEVICE_MIG_ENABLE;
	return get_small(device, "mig", currentMode);
}

nvmlReturn_t nvmlDeviceGetMaxMigDeviceCount(nvmlDevice_t device, unsigned int *count)
{
	*count = 7;
	return NVML_SUCCESS;
}

/* The value "instanceN" names the instance's folder. Each index has one handle, whoever is in it.
 */
nvmlReturn_t nvmlDeviceGetMigDeviceHandleByIndex(nvmlDevice_t device, unsigned int index,
						 nvmlDevice_t *migDevice)
{
	char name[32];
	snprintf(name, sizeof(name), "instance%u", index);
	*migDevice = &instances[index];
	return get_text(device, name, (*migDevice)->folder, sizeof(root.folder))
		       ? NVML_ERROR_NOT_FOUND
		       : NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetGpuInstanceId(nvmlDevice_t device, unsigned int *id)
{
	return get_small(device, "instance_id", id);
}

nvmlReturn_t nvmlEventSetCreate(nvmlEventSet_t *set)
{
	*set = (nvmlEventSet_t)reports_xids;
	return NVML_SUCCESS;
}

/* These GPUs have no ECC, and one unsupported kind cancels the rest. */
nvmlReturn_t nvmlDeviceRegisterEvents(nvmlDevice_t device, unsigned long long eventTypes,
				      nvmlEventSet_t set)
{
	reports_xids[device - devices] = eventTypes == nvmlEventTypeXidCriticalError;
	return reports_xids[device - devices] ? NVML_SUCCESS : NVML_ERROR_NOT_SUPPORTED;
}

/* The value "xid" has a serial number, the device and the Xid. */
nvmlReturn_t nvmlEventSetWait_v2(nvmlEventSet_t set, nvmlEventData_t *data, unsigned int timeoutms)
{
	static unsigned long long serial;
	unsigned int step_ms = getenv("STANDIN_CONSTANT") ? timeoutms : 10;
	for (unsigned int waited_ms = 0; waited_ms < timeoutms; waited_ms += step_ms) {
		unsigned long long xid[3];
		if (!get(&root, "xid", xid, 3) && xid[0] != serial && reports_xids[xid[1]]) {
			serial = xid[0];
			*data = (nvmlEventData_t){ &devices[xid[1]], nvmlEventTypeXidCriticalError,
						   xid[2] };
			return NVML_SUCCESS;
		}
		usleep(step_ms * 1000);
	}
	return NVML_ERROR_TIMEOUT;
}

#ifdef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetTemperature(nvmlDevice_t device, nvmlTemperatureSensors_t sensorType,
				      unsigned int *temp)
{
	require(sensorType == NVML_TEMPERATURE_GPU);
	return get_small(device, "temperature", temp);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksThrottleReasons(nvmlDevice_t device,
						       unsigned long long *clocksThrottleReasons)
{
	return get(device, "reasons", clocksThrottleReasons, 1);
}
#else
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory)
{
	if (memory->version != nvmlMemory_v2)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	unsigned long long bytes[3];
	nvmlReturn_t result = get(device, "memory", bytes, 3);
	*memory = (nvmlMemory_v2_t){ nvmlMemory_v2, .total = bytes[0], .reserved = bytes[1],
				     .free = bytes[0] - bytes[1] - bytes[2], .used = bytes[2] };
	return result;
}

nvmlReturn_t nvmlDeviceGetTemperatureV(nvmlDevice_t device, nvmlTemperature_t *temperature)
{
	if (temperature->version != nvmlTemperature_v1 ||
	    temperature->sensorType != NVML_TEMPERATURE_GPU)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	return get_small(device, "temperature", (unsigned int *)&temperature->temperature);
}

nvmlReturn_t nvmlDeviceGetCurrentClocksEventReasons(nvmlDevice_t device,
						    unsigned long long *clocksEventReasons)
{
	return get(device, "reasons", clocksEventReasons, 1);
}

nvmlReturn_t nvmlGpmQueryDeviceSupport(nvmlDevice_t device, nvmlGpmSupport_t *gpmSupport)
{
	if (gpmSupport->version != NVML_GPM_SUPPORT_VERSION)
		return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
	gpmSupport->isSupportedDevice = !value_of(device->folder, "gpm")->error;
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleAlloc(nvmlGpmSample_t *gpmSample)
{
	*gpmSample = calloc(1, sizeof(**gpmSample));
	return NVML_SUCCESS;
}

nvmlReturn_t nvmlGpmSampleGet(nvmlDevice_t device, nvmlGpmSample_t gpmSample)
{
	*gpmSample = (struct nvmlGpmSample_st){ *device, read_clock(CLOCK_MONOTONIC) };
	return NVML_SUCCESS;
}

/* An instance's metrics are in the folder "giID". */
nvmlReturn_t nvmlGpmMigSampleGet(nvmlDevice_t device, unsigned int gpuInstanceId,
				 nvmlGpmSample_t gpmSample)
{
	require(device >= devices && device < devices + MAX_DEVICES);
	struct nvmlDevice_st instance;
	snprintf(instance.folder, sizeof(instance.folder), "gi%u", gpuInstanceId);
	return nvmlGpmSampleGet(&instance, gpmSample);
}

/* The value has these metrics, in this order. It may end early. */
nvmlReturn_t nvmlGpmMetricsGet(nvmlGpmMetricsGet_t *metricsGet)
{
	static const unsigned int ids[] = {
		NVML_GPM_METRIC_GRAPHICS_UTIL,	NVML_GPM_METRIC_SM_UTIL,
		NVML_GPM_METRIC_SM_OCCUPANCY,	NVML_GPM_METRIC_ANY_TENSOR_UTIL,
		NVML_GPM_METRIC_DRAM_BW_UTIL,	NVML_GPM_METRIC_PCIE_TX_PER_SEC,
		NVML_GPM_METRIC_PCIE_RX_PER_SEC
	};
	require(metricsGet->version == NVML_GPM_METRICS_GET_VERSION);
	require(metricsGet->sample2->time_ns - metricsGet->sample1->time_ns > GPM_INTERVAL_NS);
	require(!strcmp(metricsGet->sample1->device.folder, metricsGet->sample2->device.folder));
	unsigned long long numbers[MAX_NUMBERS];
	size_t count = value_numbers(value_of(metricsGet->sample2->device.folder, "gpm"), numbers,
				     sizeof(ids) / sizeof(*ids));
	for (nvmlGpmMetric_t *metric = metricsGet->metrics;
	     metric < metricsGet->metrics + NVML_GPM_METRIC_MAX; metric++) {
		metric->nvmlReturn = NVML_ERROR_NOT_SUPPORTED;
		for (size_t i = 0; i < count; i++) {
			if (metric->metricId == ids[i])
				*metric = (nvmlGpmMetric_t){ ids[i], NVML_SUCCESS,
							     (double)numbers[i] };
		}
	}
	return NVML_SUCCESS;
}
#endif
