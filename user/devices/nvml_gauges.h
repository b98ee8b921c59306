/* The values that NVML gives at once. */
#pragma once

#include "devices/nvml_gpu.h"

void nvml_put_gauges(struct readings *readings, const struct nvml_gpu *gpu);
/* Of a GPU or an instance. */
void nvml_put_memory(struct readings *readings, int device, nvml_handle handle);
