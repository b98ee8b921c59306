#include "unit.h"

#include "analysis/profile/durations.h"

enum { PARTS = 3 };

static int compare(const void *left, const void *right)
{
	return COMPARE(*(const uint64_t *)left, *(const uint64_t *)right);
}

/* Of random values below 2 to that power. Returns how far its percentiles are off. */
static double error_of(size_t count, unsigned int bits, int64_t room, bool is_approximate)
{
	struct durations sets[PARTS] = { 0 };
	VECTOR(uint64_t) all = { 0 };
	uint64_t random = count + bits, total = 0;
	for (size_t i = 0; i < count; i++) {
		random = random * 6364136223846793005ULL + 1442695040888963407ULL;
		vector_push(&all, random >> (64 - bits));
		total += all.items[i];
		durations_add(&sets[i % PARTS], all.items[i], &room);
	}
	vector_sort(&all, compare);
	durations_vector parts = { 0 };
	for (int i = 0; i < PARTS; i++)
		vector_push(&parts, &sets[i]);
	struct spread spread = durations_spread(&parts);
	assert_int_equal(spread.count, count);
	assert_int_equal(spread.total_ns, total);
	assert_int_equal(spread.longest_ns, all.items[count - 1]);
	assert_int_equal(spread.is_approximate, is_approximate);
	size_t middle = (count + 1) / 2 - 1, high = (count * 99 + 99) / 100 - 1;
	double p50 = (double)all.items[middle], p99 = (double)all.items[high];
	double error = MAX(__builtin_fabs((double)spread.p50_ns - p50) / (p50 + 1),
			   __builtin_fabs((double)spread.p99_ns - p99) / (p99 + 1));
	for (int i = 0; i < PARTS; i++)
		durations_deinit(&sets[i]);
	vector_deinit(&parts);
	vector_deinit(&all);
	return error;
}

static void test_percentiles_are_exact(void **state)
{
	const size_t counts[] = { 1, 2, 100, 101, 5000 };
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		for (unsigned int bits = 1; bits < 50; bits += 4)
			assert_true(error_of(counts[i], bits, 1000000, false) == 0);
	}
}

static void test_without_room_they_are_close(void **state)
{
	for (unsigned int bits = 10; bits < 45; bits += 6)
		assert_true(error_of(200000, bits, 50000, true) <= 0.004);
}

RUN_TESTS(cmocka_unit_test(test_percentiles_are_exact),
	  cmocka_unit_test(test_without_room_they_are_close))
