#include "formats/perfetto/cpu_moments.h"

#include "base/memory.h"

enum { MAX_RECENT = 1 << 15, CPU_BITS = 10, NEAR_END_NS = 100000 };

void cpu_moments_deinit(struct cpu_moments *moments)
{
	hashmap_deinit(&moments->recent);
	hashmap_deinit(&moments->older);
}

/* The CPU is one of known_cpu(). */
static uint64_t key_of(unsigned int cpu, uint64_t time_ns)
{
	return time_ns << CPU_BITS | cpu;
}

/* The inputs of a merge come one after another and may end together, so the end is kept. */
static void forget_older(struct cpu_moments *moments)
{
	uint64_t near_end = key_of(0, moments->latest_ns - NEAR_END_NS);
	hashmap_for_each(entry, &moments->older) {
		if ((int64_t)(entry->key - near_end) >= 0 &&
		    !hashmap_get_number(&moments->recent, entry->key))
			hashmap_put_number(&moments->recent, entry->key, entry->number);
	}
	hashmap_deinit(&moments->older);
	moments->older = moments->recent;
	moments->recent = (struct hashmap){ 0 };
}

/* 0 if all are free. */
static uint64_t distance_past_taken(const struct cpu_moments *moments, unsigned int cpu,
				    uint64_t time_ns, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++) {
		uint64_t key = key_of(cpu, time_ns + i);
		uint64_t distance = hashmap_get_number(&moments->recent, key);
		if (!distance)
			distance = hashmap_get_number(&moments->older, key);
		if (distance)
			return i + distance;
	}
	return 0;
}

uint64_t cpu_moments_take(struct cpu_moments *moments, unsigned int cpu, uint64_t wanted_ns,
			  unsigned int count)
{
	moments->latest_ns = MAX(moments->latest_ns, wanted_ns);
	if (moments->recent.count >= MAX_RECENT)
		forget_older(moments);
	uint64_t time_ns = wanted_ns;
	for (uint64_t distance; (distance = distance_past_taken(moments, cpu, time_ns, count));)
		time_ns += distance;
	for (unsigned int i = 0; i < count; i++)
		hashmap_put_number(&moments->recent, key_of(cpu, time_ns + i), count - i);
	/* A cut wants one time for thousands of threads. The next skips those before it. */
	if (time_ns != wanted_ns)
		hashmap_put_number(&moments->recent, key_of(cpu, wanted_ns),
				   time_ns - wanted_ns + count);
	return time_ns;
}
