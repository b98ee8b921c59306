/* The counters that gpuobs knows. Their ids, names and units are public, and never change. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum counter {
	COUNTER_UTILISATION,
	COUNTER_MEMORY_UTILISATION,
	COUNTER_MEMORY_USED,
	COUNTER_MEMORY_TOTAL,
	COUNTER_MEMORY_BANDWIDTH,
	COUNTER_HOST_MEMORY_USED,
	COUNTER_SM_BUSY,
	COUNTER_SM_OCCUPANCY,
	COUNTER_TENSOR_BUSY,
	COUNTER_AI_CORE_BUSY,
	COUNTER_VECTOR_BUSY,
	COUNTER_AI_CPU_BUSY,
	COUNTER_PCIE_SENT,
	COUNTER_PCIE_RECEIVED,
	COUNTER_LINK_SENT,
	COUNTER_LINK_RECEIVED,
	COUNTER_THROTTLE_REASONS,
	COUNTER_THROTTLED_BY_POWER,
	COUNTER_THROTTLED_BY_HEAT,
	COUNTER_THROTTLED_BY_HARDWARE,
	COUNTER_HEALTH,
	COUNTER_MEMORY_CLOCK,
	COUNTER_REQUESTED_CLOCK,
	COUNTER_CLOCK,
	COUNTER_POWER,
	COUNTER_POWER_LIMIT,
	COUNTER_TEMPERATURE,
	COUNTER_MEMORY_TEMPERATURE,
	COUNTER_HOTSPOT_TEMPERATURE,
	COUNTER_ENERGY,
	COUNTER_VOLTAGE,
	COUNTER_FAN_SPEED,
	/* The rest are about one process on one device. */
	COUNTER_PROCESS_MEMORY,
	COUNTER_PROCESS_HOST_MEMORY,
	COUNTER_PROCESS_UTILISATION,
	COUNTER_PROCESS_COMPUTE_UNITS,
	COUNTER_PROCESS_EVICTED,
	COUNTER_KINDS,
	DEVICE_COUNTER_KINDS = COUNTER_PROCESS_MEMORY,
};

/* A set of counters. */
#define COUNTER_BIT(counter) (1ULL << (counter))
#define ALL_COUNTERS (COUNTER_BIT(COUNTER_KINDS) - 1)
#define PROCESS_COUNTERS (ALL_COUNTERS & ~(COUNTER_BIT(DEVICE_COUNTER_KINDS) - 1))
#define MEMORY_COUNTERS (COUNTER_BIT(COUNTER_MEMORY_USED) | COUNTER_BIT(COUNTER_MEMORY_TOTAL))
#define THROTTLE_COUNTERS                                                                          \
	(COUNTER_BIT(COUNTER_THROTTLE_REASONS) | COUNTER_BIT(COUNTER_THROTTLED_BY_POWER) |         \
	 COUNTER_BIT(COUNTER_THROTTLED_BY_HEAT) | COUNTER_BIT(COUNTER_THROTTLED_BY_HARDWARE))

enum unit {
	UNIT_NONE,
	UNIT_PERCENT,
	UNIT_BYTES,
	UNIT_BYTES_PER_S,
	UNIT_MHZ,
	UNIT_WATTS,
	UNIT_JOULES,
	UNIT_CELSIUS,
	UNIT_VOLTS,
	UNIT_RPM,
	UNIT_KINDS,
};

struct counter_spec {
	uint32_t id;
	enum unit unit;
	const char *name;
	const char *description;
};

const struct counter_spec *counter_spec(enum counter counter);
const char *unit_name(enum unit unit);

/* False for NAN, and for what no device can have measured: drivers mark failures with such. */
bool counter_is_plausible(enum counter counter, double value);
/* The set that an id, a name or a glob of names stands for. */
uint64_t counters_matching(const char *word);
/* The same, but empty for a glob: only a counter that is named is missed where no device has it. */
uint64_t counters_named(const char *word);
