#include "event/counter.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(COUNTER_KINDS < 64, "a set of counters is one word");

static const struct counter_spec specs[COUNTER_KINDS] = {
	[COUNTER_UTILISATION] = { 1, UNIT_PERCENT, "utilisation", "Time with work on the device" },
	[COUNTER_MEMORY_UTILISATION] = { 2, UNIT_PERCENT, "memory_utilisation",
					 "Time with traffic to device memory" },
	[COUNTER_MEMORY_USED] = { 3, UNIT_BYTES, "memory_used", "Device memory in use" },
	[COUNTER_MEMORY_TOTAL] = { 4, UNIT_BYTES, "memory_total", "Device memory" },
	[COUNTER_MEMORY_BANDWIDTH] = { 5, UNIT_PERCENT, "memory_bandwidth",
				       "Share of the memory's peak bandwidth in use" },
	[COUNTER_HOST_MEMORY_USED] = { 6, UNIT_BYTES, "host_memory_used",
				       "System memory that the device has mapped" },
	[COUNTER_SM_BUSY] = { 10, UNIT_PERCENT, "sm_busy", "Multiprocessors with work" },
	[COUNTER_SM_OCCUPANCY] = { 11, UNIT_PERCENT, "sm_occupancy", "Warp slots in use" },
	[COUNTER_TENSOR_BUSY] = { 12, UNIT_PERCENT, "tensor_busy", "Time in tensor operations" },
	[COUNTER_AI_CORE_BUSY] = { 13, UNIT_PERCENT, "ai_core_busy", "AI Core utilisation" },
	[COUNTER_VECTOR_BUSY] = { 14, UNIT_PERCENT, "vector_busy", "Vector core utilisation" },
	[COUNTER_AI_CPU_BUSY] = { 15, UNIT_PERCENT, "ai_cpu_busy", "AI CPU utilisation" },
	[COUNTER_PCIE_SENT] = { 20, UNIT_BYTES_PER_S, "pcie_sent", "PCIe traffic from the device" },
	[COUNTER_PCIE_RECEIVED] = { 21, UNIT_BYTES_PER_S, "pcie_received",
				    "PCIe traffic to the device" },
	[COUNTER_LINK_SENT] = { 22, UNIT_BYTES_PER_S, "link_sent",
				"NVLink or XGMI data sent, over all links" },
	[COUNTER_LINK_RECEIVED] = { 23, UNIT_BYTES_PER_S, "link_received",
				    "NVLink or XGMI data received, over all links" },
	[COUNTER_THROTTLE_REASONS] = { 30, UNIT_NONE, "throttle_reasons",
				       "The vendor's own bits for what holds the clock down" },
	[COUNTER_THROTTLED_BY_POWER] = { 31, UNIT_PERCENT, "throttled_by_power",
					 "Time held down by a power limit" },
	[COUNTER_THROTTLED_BY_HEAT] = { 32, UNIT_PERCENT, "throttled_by_heat",
					"Time held down by a temperature limit" },
	[COUNTER_THROTTLED_BY_HARDWARE] = { 33, UNIT_PERCENT, "throttled_by_hardware",
					    "Time in a slowdown that the hardware forced" },
	[COUNTER_HEALTH] = { 40, UNIT_NONE, "health", "0 fine, 1 minor, 2 major, 3 critical" },
	[COUNTER_MEMORY_CLOCK] = { 104, UNIT_MHZ, "memory_clock", "The memory's clock" },
	[COUNTER_REQUESTED_CLOCK] = { 105, UNIT_MHZ, "requested_clock",
				      "The core clock that the driver asks for" },
	[COUNTER_CLOCK] = { 106, UNIT_MHZ, "clock", "The core clock" },
	[COUNTER_POWER] = { 107, UNIT_WATTS, "power", "Power drawn" },
	[COUNTER_POWER_LIMIT] = { 108, UNIT_WATTS, "power_limit", "The power limit in force" },
	[COUNTER_TEMPERATURE] = { 109, UNIT_CELSIUS, "temperature", "The chip's temperature" },
	[COUNTER_MEMORY_TEMPERATURE] = { 110, UNIT_CELSIUS, "memory_temperature",
					 "The memory's temperature" },
	[COUNTER_HOTSPOT_TEMPERATURE] = { 111, UNIT_CELSIUS, "hotspot_temperature",
					  "The chip's hottest sensor" },
	[COUNTER_ENERGY] = { 112, UNIT_JOULES, "energy", "Energy used, as a running total" },
	[COUNTER_VOLTAGE] = { 113, UNIT_VOLTS, "voltage", "The core's voltage" },
	[COUNTER_FAN_SPEED] = { 114, UNIT_RPM, "fan_speed", "The fan's speed" },
	[COUNTER_PROCESS_MEMORY] = { 200, UNIT_BYTES, "process_memory",
				     "Device memory that a process holds" },
	[COUNTER_PROCESS_HOST_MEMORY] = { 201, UNIT_BYTES, "process_host_memory",
					  "System memory that a process holds for the device" },
	[COUNTER_PROCESS_UTILISATION] = { 202, UNIT_PERCENT, "process_utilisation",
					  "Time with a process's work on an engine" },
	[COUNTER_PROCESS_COMPUTE_UNITS] = { 203, UNIT_NONE, "process_compute_units",
					    "Compute units' worth of a process's waves" },
	[COUNTER_PROCESS_EVICTED] = { 204, UNIT_PERCENT, "process_evicted",
				      "Time with a process's queues evicted" },
};

static const struct {
	const char *name;
	double lowest, highest;
} units[UNIT_KINDS] = {
	[UNIT_NONE] = { "", 0, 0x1p53 },    [UNIT_PERCENT] = { "%", 0, 100 },
	[UNIT_BYTES] = { "B", 0, 0x1p46 },  [UNIT_BYTES_PER_S] = { "B/s", 0, 0x1p46 },
	[UNIT_MHZ] = { "MHz", 0, 30000 },   [UNIT_WATTS] = { "W", 0, 10000 },
	[UNIT_JOULES] = { "J", 0, 0x1p47 }, [UNIT_CELSIUS] = { "C", -100, 200 },
	[UNIT_VOLTS] = { "V", 0, 60 },	    [UNIT_RPM] = { "rpm", 0, 60000 },
};

const struct counter_spec *counter_spec(enum counter counter)
{
	return &specs[counter];
}

const char *unit_name(enum unit unit)
{
	return units[unit].name;
}

bool counter_is_plausible(enum counter counter, double value)
{
	enum { WORST_HEALTH = 3 };
	enum unit unit = specs[counter].unit;
	return value >= units[unit].lowest &&
	       value <= (counter == COUNTER_HEALTH ? WORST_HEALTH : units[unit].highest);
}

uint64_t counters_matching(const char *word)
{
	char *end;
	unsigned long long id = strtoull(word, &end, 10);
	uint64_t set = 0;
	for (int counter = 0; counter < COUNTER_KINDS; counter++) {
		if (*end ? !fnmatch(word, specs[counter].name, FNM_CASEFOLD)
			 : id == specs[counter].id)
			set |= COUNTER_BIT(counter);
	}
	return set;
}

uint64_t counters_named(const char *word)
{
	return strpbrk(word, "*?[") ? 0 : counters_matching(word);
}
