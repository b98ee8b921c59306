#include "devices/nvml_gauges.h"

void nvml_put_memory(struct readings *readings, int device, nvml_handle handle)
{
	if (!readings_want_any(readings, MEMORY_COUNTERS))
		return;
	/* The first version counts the driver's reserve as used, so it only stands in for a lack.
	 */
	struct nvml_memory_v2 v2 = { NVML_VERSION_OF(struct nvml_memory_v2, 2) };
	struct nvml_memory_v1 v1 = { 0 };
	int result = nvml_api.DeviceGetMemoryInfo_v2 ? nvml_api.DeviceGetMemoryInfo_v2(handle, &v2)
						     : CALL(DeviceGetMemoryInfo, handle, &v1);
	bool is_known = !result && v1.total + v2.total;
	readings_put(readings, device, COUNTER_MEMORY_USED,
		     is_known ? (double)(v1.used + v2.used) : NAN);
	readings_put(readings, device, COUNTER_MEMORY_TOTAL,
		     is_known ? (double)(v1.total + v2.total) : NAN);
}

static void put_throttling(struct readings *readings, const struct nvml_gpu *gpu)
{
	if (!readings_want_any(readings, THROTTLE_COUNTERS))
		return;
	uint64_t reasons = 0;
	int result = nvml_api.DeviceGetCurrentClocksEventReasons
			     ? nvml_api.DeviceGetCurrentClocksEventReasons(gpu->handle, &reasons)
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
		value = nvml_read_field(handle, NVML_FIELD_INSTANT_POWER, 0);
		return (isnan(value) ? READ(uint32_t, DeviceGetPowerUsage, handle) : value) / 1000;
	case COUNTER_POWER_LIMIT:
		return READ(uint32_t, DeviceGetEnforcedPowerLimit, handle) / 1000;
	case COUNTER_ENERGY:
		return READ(uint64_t, DeviceGetTotalEnergyConsumption, handle) / 1000;
	case COUNTER_TEMPERATURE:
		return read_temperature(handle);
	default:
		/* GPUs without that sensor answer 0. */
		value = nvml_read_field(handle, NVML_FIELD_MEMORY_TEMPERATURE, 0);
		return value == 0 ? NAN : value;
	}
}

void nvml_put_gauges(struct readings *readings, const struct nvml_gpu *gpu)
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
	nvml_put_memory(readings, gpu->device, gpu->handle);
	for (size_t i = 0; i < ARRAY_SIZE(gauges); i++) {
		if (readings_want(readings, gauges[i]))
			readings_put(readings, gpu->device, gauges[i],
				     read_gauge(gpu->handle, gauges[i]));
	}
	put_throttling(readings, gpu);
}
