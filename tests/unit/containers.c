#include "unit.h"

#include "base/hashmap.h"
#include "base/vector.h"

static void hashmap_agrees_with_an_array(void **state)
{
	enum { KEYS = 500, STEPS = 200000 };
	uint64_t expected[KEYS] = { 0 }, random = 1;
	struct hashmap map = { 0 };
	for (uint64_t step = 1; step <= STEPS; step++) {
		random = random * 6364136223846793005ULL + 1442695040888963407ULL;
		uint64_t index = (random >> 33) % KEYS;
		assert_int_equal(hashmap_get_number(&map, index << 12), expected[index]);
		expected[index] = random >> 63 ? step : 0;
		if (expected[index])
			hashmap_put_number(&map, index << 12, step);
		else
			hashmap_remove(&map, index << 12);
	}

	size_t visited = 0, present = 0;
	hashmap_for_each(entry, &map) {
		assert_int_equal(entry->number, expected[entry->key >> 12]);
		visited++;
	}
	for (size_t i = 0; i < KEYS; i++)
		present += expected[i] != 0;
	assert_int_equal(visited, present);
	assert_int_equal(map.count, present);
	hashmap_deinit(&map);
}

static void vector_keeps_its_order(void **state)
{
	int_vector numbers = { 0 };
	assert_false(int_vector_has(&numbers, 0));
	for (int i = 0; i < 1000; i++)
		vector_push(&numbers, i);
	vector_erase(&numbers, 2, 996);
	vector_append(&numbers, ((int[]){ 7, 8 }), 2);
	const int expected[] = { 0, 1, 998, 999, 7, 8 };
	assert_int_equal(numbers.count, ARRAY_SIZE(expected));
	assert_memory_equal(numbers.items, expected, sizeof(expected));
	vector_deinit(&numbers);
}

RUN_TESTS(cmocka_unit_test(hashmap_agrees_with_an_array), cmocka_unit_test(vector_keeps_its_order))
