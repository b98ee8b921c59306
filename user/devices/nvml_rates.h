/* NVML's means over an interval: GPM's metrics, and the traffic on NVLink and PCIe. */
#pragma once

#include "devices/nvml_gpu.h"

#define PCIE_COUNTERS (COUNTER_BIT(COUNTER_PCIE_SENT) | COUNTER_BIT(COUNTER_PCIE_RECEIVED))
#define LINK_COUNTERS (COUNTER_BIT(COUNTER_LINK_SENT) | COUNTER_BIT(COUNTER_LINK_RECEIVED))
#define GPM_COUNTERS                                                                               \
	(COUNTER_BIT(COUNTER_SM_BUSY) | COUNTER_BIT(COUNTER_SM_OCCUPANCY) |                        \
	 COUNTER_BIT(COUNTER_TENSOR_BUSY) | COUNTER_BIT(COUNTER_MEMORY_BANDWIDTH))

void nvml_put_rates(struct readings *readings, struct nvml_gpu *gpu);
/* No mean may reach across a suspension. */
void nvml_forget_rates(struct nvml_gpu *gpu);
/* `instance_id` is NULL for the whole GPU. */
void nvml_put_gpm(struct readings *readings, struct nvml_gpu *gpu, const uint32_t *instance_id,
		  int device, struct nvml_gpm *gpm);
/* Where GPM does not give it. Each direction is counted for 20 ms. */
void nvml_put_pcie(struct readings *readings, const struct nvml_gpu *gpu);
