#include "analysis/profile/durations.h"

enum {
	/* Each power of two has this many buckets. */
	OCTAVE_BITS = 7,
	BUCKETS = (64 - OCTAVE_BITS + 1) << OCTAVE_BITS,
	/* Fewer take less memory than a histogram does. */
	MIN_FOLDED_VALUES = 2 * BUCKETS,
	BIN_BITS = 12,
};

struct range {
	uint64_t lowest;
	unsigned int width_bits;
};

static size_t bucket_of(uint64_t value)
{
	unsigned int shift = 63 - OCTAVE_BITS - __builtin_clzll(value | 1U << OCTAVE_BITS);
	return ((size_t)shift << OCTAVE_BITS) + (value >> shift);
}

static struct range range_of(size_t bucket)
{
	unsigned int shift = MAX(bucket >> OCTAVE_BITS, 1) - 1;
	return (struct range){ (bucket - ((size_t)shift << OCTAVE_BITS)) << shift, shift };
}

void durations_deinit(struct durations *durations)
{
	vector_deinit(&durations->values);
	vector_deinit(&durations->long_values);
	free(durations->histogram);
}

static void count_in_buckets(const struct durations *durations, uint64_t *histogram)
{
	vector_for_each(value, &durations->values)
		histogram[bucket_of(*value)]++;
	vector_for_each(value, &durations->long_values)
		histogram[bucket_of(*value)]++;
	for (size_t i = 0; durations->histogram && i < BUCKETS; i++)
		histogram[i] += durations->histogram[i];
}

void durations_add(struct durations *durations, uint64_t duration_ns, int64_t *room)
{
	if (room && *room <= 0 && !durations->histogram && durations->count >= MIN_FOLDED_VALUES) {
		uint64_t *histogram = must_calloc(BUCKETS, sizeof(*histogram));
		count_in_buckets(durations, histogram);
		durations_deinit(durations);
		durations->histogram = histogram;
		*room += (int64_t)durations->count - MIN_FOLDED_VALUES;
	}
	durations->count++;
	durations->total_ns += duration_ns;
	durations->longest_ns = MAX(durations->longest_ns, duration_ns);
	if (!room)
		return;
	if (durations->histogram) {
		durations->histogram[bucket_of(duration_ns)]++;
		return;
	}
	--*room;
	if (duration_ns <= UINT32_MAX)
		vector_push(&durations->values, (uint32_t)duration_ns);
	else
		vector_push(&durations->long_values, duration_ns);
}

/* Returns the bin that holds the rank, and makes that count from the bin's start. */
static size_t find_bin(const uint64_t *bins, uint64_t *rank)
{
	size_t bin = 0;
	for (; *rank > bins[bin]; bin++)
		*rank -= bins[bin];
	return bin;
}

static void count_in_bin(uint64_t *bins, struct range range, unsigned int shift, uint64_t value)
{
	if (!((value - range.lowest) >> range.width_bits))
		bins[(value - range.lowest) >> shift]++;
}

/* Narrows the range down by counting, since a copy to sort could be as large as the values. */
static uint64_t select_rank(const durations_vector *parts, struct range range, uint64_t rank)
{
	while (range.width_bits) {
		unsigned int bin_bits = MIN(range.width_bits, BIN_BITS);
		unsigned int shift = range.width_bits - bin_bits;
		AUTO_FREE uint64_t *bins = must_calloc((size_t)1 << bin_bits, sizeof(*bins));
		vector_for_each(part, parts) {
			vector_for_each(value, &(*part)->values)
				count_in_bin(bins, range, shift, *value);
			vector_for_each(value, &(*part)->long_values)
				count_in_bin(bins, range, shift, *value);
		}
		range = (struct range){ range.lowest + (find_bin(bins, &rank) << shift), shift };
	}
	return range.lowest;
}

static uint64_t percentile(const durations_vector *parts, const uint64_t *histogram,
			   const struct spread *spread, unsigned int percent)
{
	uint64_t rank = (spread->count * percent + 99) / 100;
	struct range range = range_of(find_bin(histogram, &rank));
	if (!spread->is_approximate)
		return select_rank(parts, range, rank);
	return MIN(range.lowest + (1ULL << range.width_bits) / 2, spread->longest_ns);
}

struct spread durations_spread(const durations_vector *parts)
{
	struct spread spread = { 0 };
	vector_for_each(part, parts) {
		spread.count += (*part)->count;
		spread.total_ns += (*part)->total_ns;
		spread.longest_ns = MAX(spread.longest_ns, (*part)->longest_ns);
		spread.is_approximate |= (*part)->histogram != NULL;
	}
	if (!spread.count)
		return spread;
	AUTO_FREE uint64_t *histogram = must_calloc(BUCKETS, sizeof(*histogram));
	vector_for_each(part, parts)
		count_in_buckets(*part, histogram);
	spread.p50_ns = percentile(parts, histogram, &spread, 50);
	spread.p99_ns = percentile(parts, histogram, &spread, 99);
	return spread;
}
