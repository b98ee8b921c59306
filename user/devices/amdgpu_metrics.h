/* Decodes amdgpu's binary gpu_metrics file. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { MAX_METRICS_BYTES = 4096 };

/* In the order of the COUNTER_THROTTLED_BY_ counters. */
enum { THROTTLE_POWER, THROTTLE_HEAT, THROTTLE_HARDWARE, THROTTLE_KINDS };

/* What the version at hand or the chip lacks is NAN. */
struct amdgpu_metrics {
	double edge_celsius, hotspot_celsius, memory_celsius;
	double watts, joules;
	double busy_percent, memory_busy_percent;
	double clock_mhz, memory_clock_mhz;
	double link_read_bytes, link_written_bytes;
	double throttle_reasons;
	double is_throttled[THROTTLE_KINDS];
	/* Running totals. Heat has a count for each of the socket, the regulators and the memory.
	 */
	double ticks, hardware_ticks, power_ticks, heat_ticks[3];
};

struct amdgpu_metrics amdgpu_metrics_decode(const uint8_t *bytes, size_t size);
