#include "devices/amdgpu_metrics.h"

#include <math.h>

#include "base/cursor.h"
#include "base/memory.h"

/* RDNA 3 and 4 set this bit even when they are cold. */
#define HOTSPOT_REASON (1ULL << 36)

enum { LINKS = 8, HOT_CELSIUS = 95 };

/* The offsets in format 1. No version is a prefix of another. 0 stands for no such field. */
static const struct layout {
	uint8_t revision;
	uint16_t size;
	uint16_t edge, hotspot, power, busy, energy, chip_reasons, common_reasons, ticks, links;
	uint16_t clock, clock_count, memory_clock;
} layouts[] = {
	/* Its energy is left out, because the unit differs by chip. */
	{ 3, 120, 4, 6, 22, 16, 0, 68, 112, 0, 0, 54, 1, 58 },
	{ 4, 288, 0, 4, 10, 12, 24, 40, 0, 0, 104, 240, 8, 280 },
	{ 5, 360, 0, 4, 10, 12, 88, 104, 0, 0, 176, 312, 8, 352 },
	{ 6, 1664, 0, 4, 10, 12, 16, 0, 0, 32, 128, 264, 8, 304 },
	{ 7, 2208, 0, 4, 10, 12, 24, 0, 0, 40, 136, 296, 8, 336 },
	{ 8, 3872, 0, 4, 10, 12, 24, 0, 0, 40, 136, 296, 8, 336 },
};

/* The driver's SMU_THROTTLER_ bits: power and current, temperatures, and PROCHOT. */
static const uint64_t reason_masks[THROTTLE_KINDS] = { 0xffffffffULL, 0x3fffULL << 32, 3ULL << 46 };

static uint64_t bits_at(const uint8_t *bytes, size_t offset, size_t width)
{
	struct cursor cursor = cursor_over(bytes + offset, width);
	return cursor_unsigned(&cursor, width);
}

/* Item `index` of an array. The driver fills what it does not provide with ones. */
static double item(const uint8_t *bytes, size_t offset, size_t width, size_t index)
{
	uint64_t value = offset ? bits_at(bytes, offset + index * width, width) : 0;
	return !offset || value == UINT64_MAX >> (64 - 8 * width) ? NAN : (double)value;
}

static double sum(const uint8_t *bytes, size_t offset, size_t width, size_t first, size_t count,
		  size_t *known_out)
{
	double total = 0;
	*known_out = 0;
	for (size_t i = first; i < first + count; i++) {
		double value = item(bytes, offset, width, i);
		total += isnan(value) ? 0 : value;
		*known_out += !isnan(value);
	}
	return *known_out ? total : NAN;
}

static const struct layout *layout_of(const uint8_t *bytes, size_t size)
{
	static const struct layout unknown;
	for (size_t i = 0; i < ARRAY_SIZE(layouts); i++) {
		if (size >= layouts[i].size && bits_at(bytes, 0, 2) == layouts[i].size &&
		    bytes[2] == 1 && bytes[3] == layouts[i].revision)
			return &layouts[i];
	}
	return &unknown;
}

struct amdgpu_metrics amdgpu_metrics_decode(const uint8_t *bytes, size_t size)
{
	const struct layout *at = layout_of(bytes, size);
	struct amdgpu_metrics metrics = {
		.edge_celsius = item(bytes, at->edge, 2, 0),
		.hotspot_celsius = item(bytes, at->hotspot, 2, 0),
		.memory_celsius = item(bytes, at->hotspot, 2, 1),
		.watts = item(bytes, at->power, 2, 0),
		.joules = item(bytes, at->energy, 8, 0) / 65536,
		.busy_percent = item(bytes, at->busy, 2, 0),
		.memory_busy_percent = item(bytes, at->busy, 2, 1),
		.memory_clock_mhz = item(bytes, at->memory_clock, 2, 0),
		.throttle_reasons = item(bytes, at->chip_reasons, 4, 0),
		.ticks = item(bytes, at->ticks, 4, 0),
		.hardware_ticks = item(bytes, at->ticks, 4, 1),
		.power_ticks = item(bytes, at->ticks, 4, 2),
	};
	for (size_t i = 0; i < ARRAY_SIZE(metrics.heat_ticks); i++)
		metrics.heat_ticks[i] = item(bytes, at->ticks, 4, 3 + i);
	size_t known;
	metrics.link_read_bytes = sum(bytes, at->links, 8, 0, LINKS, &known) * 1024;
	metrics.link_written_bytes = sum(bytes, at->links, 8, LINKS, LINKS, &known) * 1024;
	metrics.clock_mhz = sum(bytes, at->clock, 2, 0, at->clock_count, &known);
	metrics.clock_mhz /= (double)MAX(known, 1);
	/* The second die of an MI250 has no sensor. */
	metrics.watts = metrics.watts > 0 ? metrics.watts : NAN;

	uint64_t reasons = at->common_reasons ? bits_at(bytes, at->common_reasons, 8) : 0;
	if (!(metrics.hotspot_celsius >= HOT_CELSIUS))
		reasons &= ~HOTSPOT_REASON;
	bool has_reasons = !isnan(item(bytes, at->common_reasons, 8, 0));
	for (int kind = 0; kind < THROTTLE_KINDS; kind++)
		metrics.is_throttled[kind] =
			has_reasons ? (double)((reasons & reason_masks[kind]) != 0) : NAN;
	return metrics;
}
