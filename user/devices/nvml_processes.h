/* What each process uses, as NVML lists it. Only one thread may call these. */
#pragma once

#include "devices/nvml_gpu.h"

/* Of a GPU or an instance. */
void nvml_put_process_memory(struct readings *readings, int device, nvml_handle handle);
void nvml_put_process_load(struct readings *readings, struct nvml_gpu *gpu);
