#include "analysis/profile/growth.h"

#include "analysis/coverage.h"

enum { STRETCHES = 6, MIN_STEPS = 3 * STRETCHES };

static void halve(struct growth *growth)
{
	for (size_t i = 0; i < GROWTH_PARTS / 2; i++) {
		const struct growth_part *pair = &growth->parts[2 * i];
		growth->parts[i] =
			(struct growth_part){ MIN(pair[0].least_bytes, pair[1].least_bytes),
					      pair[0].start_ns };
	}
	growth->part_bits++;
}

void growth_step(struct growth *growth, uint64_t time_ns, uint64_t live_bytes)
{
	if (growth->steps >> growth->part_bits == GROWTH_PARTS)
		halve(growth);
	uint64_t index = growth->steps >> growth->part_bits;
	struct growth_part *part = &growth->parts[index];
	if (growth->steps++ == index << growth->part_bits)
		*part = (struct growth_part){ live_bytes, time_ns };
	else
		part->least_bytes = MIN(part->least_bytes, live_bytes);
}

bool growth_is_steady(const struct growth *growth, struct growth_rate *rate_out)
{
	if (growth->steps < MIN_STEPS)
		return false;
	/* The last, which may be partial, is left out: a program frees its memory as it ends. */
	uint64_t parts = (growth->steps - 1) >> growth->part_bits;
	uint64_t floors[STRETCHES];
	for (uint64_t stretch = 0; stretch < STRETCHES; stretch++) {
		floors[stretch] = UINT64_MAX;
		for (uint64_t i = stretch * parts / STRETCHES;
		     i < (stretch + 1) * parts / STRETCHES; i++)
			floors[stretch] = MIN(floors[stretch], growth->parts[i].least_bytes);
		if (stretch && floors[stretch] <= floors[stretch - 1])
			return false;
	}
	/* The first stretch holds the program's setup. */
	uint64_t first = parts / STRETCHES, last = (STRETCHES - 1) * parts / STRETCHES;
	*rate_out = (struct growth_rate){ floors[STRETCHES - 1] - floors[1],
					  time_between(growth->parts[first].start_ns,
						       growth->parts[last].start_ns) };
	uint64_t last_rise = floors[STRETCHES - 1] - floors[STRETCHES - 2];
	return last_rise >= rate_out->bytes / (STRETCHES - 2) * 2 / 3;
}
