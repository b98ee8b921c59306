/* The part of NVML's ABI that is in use. tests/standins/nvml.c checks it against nvml.h. */
#pragma once

#include <stdint.h>

typedef struct nvml_opaque *nvml_handle;

enum {
	NVML_NOT_FOUND = 6,
	NVML_NO_DRIVER = 9,
	NVML_TIMED_OUT = 10,
	NVML_NO_FUNCTION = 13,
	NVML_LOST = 15,

	NVML_GRAPHICS_CLOCK = 0,
	NVML_MEMORY_CLOCK = 2,
	NVML_PCIE_SENT = 0,
	NVML_PCIE_RECEIVED = 1,
	NVML_XID_EVENT = 8,

	NVML_FIELD_MEMORY_TEMPERATURE = 82,
	NVML_FIELD_LINK_SENT_KIB = 138,
	NVML_FIELD_LINK_RECEIVED_KIB = 139,
	NVML_FIELD_INSTANT_POWER = 186,

	NVML_REASONS_OF_POWER = 0x4 | 0x80,
	NVML_REASONS_OF_HEAT = 0x20 | 0x40,
	NVML_REASONS_OF_HARDWARE = 0x8 | 0x40 | 0x80,

	NVML_METRIC_ANY_ENGINE = 1,
	NVML_METRIC_SM = 2,
	NVML_METRIC_OCCUPANCY = 3,
	NVML_METRIC_TENSOR = 5,
	NVML_METRIC_DRAM = 10,
	NVML_METRIC_PCIE_SENT_MIB = 20,
	NVML_METRIC_PCIE_RECEIVED_MIB = 21,
	/* The header has 333, and later ones may have more. */
	NVML_METRIC_SLOTS = 1024,
};

#define NVML_VERSION_OF(type, revision) ((uint32_t)sizeof(type) | (revision) << 24)

struct nvml_pci {
	char legacy_id[16];
	uint32_t domain, bus, device, device_id, subsystem_id;
	char bus_id[32];
};

struct nvml_memory_v1 {
	uint64_t total, free, used;
};

struct nvml_memory_v2 {
	uint32_t version;
	uint64_t total, reserved, free, used;
};

struct nvml_temperature {
	uint32_t version;
	int32_t sensor, celsius;
};

struct nvml_process {
	uint32_t pid;
	uint64_t bytes;
	uint32_t gpu_instance, compute_instance;
};

struct nvml_process_load {
	uint32_t pid;
	uint64_t time_us;
	uint32_t sm, memory, encoder, decoder;
};

struct nvml_field {
	uint32_t id, scope;
	int64_t time_us, latency_us;
	int32_t type, result;
	union {
		double real;
		uint32_t u32;
		uint64_t u64;
		int64_t i64;
		int32_t i32;
		uint16_t u16;
	};
};

struct nvml_event {
	nvml_handle device;
	uint64_t type, data;
	uint32_t gpu_instance, compute_instance;
};

struct nvml_metrics {
	uint32_t version, count;
	nvml_handle earlier, later;
	struct nvml_metric {
		uint32_t id;
		int32_t result;
		double value;
		const char *texts[3];
	} metrics[NVML_METRIC_SLOTS];
};

/* With their suffixes: a plain name is the oldest version. Each returns an int. */
#define NVML_FUNCTIONS(F)                                                                          \
	F(Init_v2, void)                                                                           \
	F(DeviceGetCount_v2, uint32_t *)                                                           \
	F(DeviceGetHandleByIndex_v2, uint32_t, nvml_handle *)                                      \
	F(DeviceGetName, nvml_handle, char *, uint32_t)                                            \
	F(DeviceGetUUID, nvml_handle, char *, uint32_t)                                            \
	F(DeviceGetMinorNumber, nvml_handle, uint32_t *)                                           \
	F(DeviceGetPciInfo_v3, nvml_handle, struct nvml_pci *)                                     \
	F(DeviceGetUtilizationRates, nvml_handle, uint32_t *)                                      \
	F(DeviceGetMemoryInfo, nvml_handle, struct nvml_memory_v1 *)                               \
	F(DeviceGetMemoryInfo_v2, nvml_handle, struct nvml_memory_v2 *)                            \
	F(DeviceGetClockInfo, nvml_handle, int, uint32_t *)                                        \
	F(DeviceGetPowerUsage, nvml_handle, uint32_t *)                                            \
	F(DeviceGetEnforcedPowerLimit, nvml_handle, uint32_t *)                                    \
	F(DeviceGetTotalEnergyConsumption, nvml_handle, uint64_t *)                                \
	F(DeviceGetTemperature, nvml_handle, int, uint32_t *)                                      \
	F(DeviceGetTemperatureV, nvml_handle, struct nvml_temperature *)                           \
	F(DeviceGetCurrentClocksEventReasons, nvml_handle, uint64_t *)                             \
	F(DeviceGetCurrentClocksThrottleReasons, nvml_handle, uint64_t *)                          \
	F(DeviceGetPcieThroughput, nvml_handle, int, uint32_t *)                                   \
	F(DeviceGetFieldValues, nvml_handle, int, struct nvml_field *)                             \
	F(DeviceGetComputeRunningProcesses_v2, nvml_handle, uint32_t *, struct nvml_process *)     \
	F(DeviceGetGraphicsRunningProcesses_v2, nvml_handle, uint32_t *, struct nvml_process *)    \
	F(DeviceGetMPSComputeRunningProcesses_v2, nvml_handle, uint32_t *, struct nvml_process *)  \
	F(DeviceGetProcessUtilization, nvml_handle, struct nvml_process_load *, uint32_t *,        \
	  uint64_t)                                                                                \
	F(DeviceGetMigMode, nvml_handle, uint32_t *, uint32_t *)                                   \
	F(DeviceGetMaxMigDeviceCount, nvml_handle, uint32_t *)                                     \
	F(DeviceGetMigDeviceHandleByIndex, nvml_handle, uint32_t, nvml_handle *)                   \
	F(DeviceGetGpuInstanceId, nvml_handle, uint32_t *)                                         \
	F(GpmQueryDeviceSupport, nvml_handle, uint32_t *)                                          \
	F(GpmSampleAlloc, nvml_handle *)                                                           \
	F(GpmSampleGet, nvml_handle, nvml_handle)                                                  \
	F(GpmMigSampleGet, nvml_handle, uint32_t, nvml_handle)                                     \
	F(GpmMetricsGet, struct nvml_metrics *)                                                    \
	F(EventSetCreate, nvml_handle *)                                                           \
	F(DeviceRegisterEvents, nvml_handle, uint64_t, nvml_handle)                                \
	F(EventSetWait_v2, nvml_handle, struct nvml_event *, uint32_t)
