#include "devices/nvml_rates.h"

#include "base/clock.h"

/* NVML wants more than 100 ms between two GPM samples. */
#define MIN_GPM_INTERVAL_NS (110 * NS_PER_MS)

static bool take_gpm_sample(const struct nvml_gpu *gpu, const uint32_t *instance_id,
			    struct nvml_gpm *gpm)
{
	nvml_handle sample = gpm->samples[1];
	if (!sample && CALL(GpmSampleAlloc, &sample))
		return false;
	gpm->samples[1] = gpm->samples[0];
	gpm->samples[0] = sample;
	return !(instance_id ? CALL(GpmMigSampleGet, gpu->handle, *instance_id, sample)
			     : CALL(GpmSampleGet, gpu->handle, sample));
}

void nvml_put_gpm(struct readings *readings, struct nvml_gpu *gpu, const uint32_t *instance_id,
		  int device, struct nvml_gpm *gpm)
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

void nvml_put_rates(struct readings *readings, struct nvml_gpu *gpu)
{
	enum { ALL_LINKS = UINT32_MAX };
	if (readings_want_any(readings, GPM_COUNTERS | PCIE_COUNTERS))
		nvml_put_gpm(readings, gpu, NULL, gpu->device, &gpu->gpm);
	for (int i = 0; i < 2 && readings_want_any(readings, LINK_COUNTERS); i++) {
		double kib = nvml_read_field(gpu->handle, NVML_FIELD_LINK_SENT_KIB + i, ALL_LINKS);
		readings_put_rate(readings, gpu->device, COUNTER_LINK_SENT + i, &gpu->link_rates[i],
				  kib * 1024);
	}
}

void nvml_forget_rates(struct nvml_gpu *gpu)
{
	gpu->gpm.time_ns = gpu->link_rates[0].time_ns = gpu->link_rates[1].time_ns = 0;
}

void nvml_put_pcie(struct readings *readings, const struct nvml_gpu *gpu)
{
	for (int i = 0; i < 2 && !gpu->has_pcie_from_gpm; i++) {
		double kib =
			READ(uint32_t, DeviceGetPcieThroughput, gpu->handle, NVML_PCIE_SENT + i);
		if (!gpu->has_pcie_from_gpm)
			readings_put(readings, gpu->device, COUNTER_PCIE_SENT + i, kib * 1024);
	}
}
