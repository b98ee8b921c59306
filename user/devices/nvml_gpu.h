/* What the NVML back end keeps of one GPU. */
#pragma once

#include <stdatomic.h>

#include "base/hashmap.h"
#include "devices/nvml_api.h"
#include "devices/readings.h"

struct nvml_gpm {
	nvml_handle samples[2]; /* The latest first. */
	uint64_t time_ns;	/* Of the latest; or 0. */
};

/* Each of the fields that change belongs to one pace. */
struct nvml_gpu {
	nvml_handle handle;
	int device, sysfs_fd;
	struct pci_address address;
	bool has_gpm;
	atomic_bool has_pcie_from_gpm;
	struct rate link_rates[2];
	struct nvml_gpm gpm;
	struct hashmap instances; /* By UUID. */
	uint64_t last_load_us, last_load_ns;
};
