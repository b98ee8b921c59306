#include "formats/perfetto/cpu_moments.h"

enum { MAX_RECENT = 1 << 15, CPU_SHIFT = 54 };

void cpu_moments_deinit(struct cpu_moments *moments)
{
	hashmap_deinit(&moments->recent);
	hashmap_deinit(&moments->older);
}

static uint64_t key_of(unsigned int cpu, uint64_t time_ns)
{
	return ((uint64_t)cpu << CPU_SHIFT) + time_ns;
}

/* 0 if all are free. */
static uint64_t distance_past_taken(const struct cpu_moments *moments, uint64_t key,
				    unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		uint64_t distance = hashmap_get_number(&moments->recent, key + i);
		if (!distance)
			distance = hashmap_get_number(&moments->older, key + i);
		if (distance)
			return i + distance;
	}
	return 0;
}

uint64_t cpu_moments_take(struct cpu_moments *moments, unsigned int cpu, uint64_t wanted_ns,
			  unsigned int count)
{
	if (moments->recent.count >= MAX_RECENT) {
		hashmap_deinit(&moments->older);
		*moments = (struct cpu_moments){ .older = moments->recent };
	}
	uint64_t wanted = key_of(cpu, wanted_ns), delay_ns = 0;
	for (uint64_t distance;
	     (distance = distance_past_taken(moments, wanted + delay_ns, count));)
		delay_ns += distance;
	for (unsigned int i = 0; i < count; i++)
		hashmap_put_number(&moments->recent, wanted + delay_ns + i, count - i);
	/* A checkpoint wants one time for thousands of threads. The next skips those before it. */
	if (delay_ns)
		hashmap_put_number(&moments->recent, wanted, delay_ns + count);
	return wanted_ns + delay_ns;
}
