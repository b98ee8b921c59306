/* A typed growable array. A zeroed one is empty. Growing it moves the items. */
#pragma once

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

#define VECTOR(type)                                                                               \
	struct {                                                                                   \
		type *items;                                                                       \
		size_t count, capacity;                                                            \
	}

static inline void *vector_grown(void *items, size_t *capacity, size_t needed, size_t item_size)
{
	if (items && needed <= *capacity)
		return items;
	*capacity = MAX(needed, *capacity * 2 + 4);
	return must_realloc(items, *capacity, item_size);
}

/* Makes room for `extra` more items. */
#define vector_reserve(vector, extra)                                                              \
	((vector)->items = vector_grown((vector)->items, &(vector)->capacity,                      \
					(vector)->count + (extra), sizeof(*(vector)->items)))

#define vector_push(vector, ...)                                                                   \
	(vector_reserve(vector, 1), (vector)->items[(vector)->count++] = (__VA_ARGS__))

#define vector_append(vector, source, source_count)                                                \
	(vector_reserve(vector, source_count),                                                     \
	 memcpy((vector)->items + (vector)->count, source,                                         \
		(source_count) * sizeof(*(vector)->items)),                                        \
	 (vector)->count += (source_count))

/* Removes `drop_count` items from `index` on, and keeps the order of the rest. */
#define vector_erase(vector, index, drop_count)                                                    \
	((vector)->count -= (drop_count),                                                          \
	 (drop_count)                                                                              \
		 ? memmove((vector)->items + (index), (vector)->items + (index) + (drop_count),    \
			   ((vector)->count - (index)) * sizeof(*(vector)->items))                 \
		 : NULL)

#define vector_sort(vector, compare)                                                               \
	((vector)->count                                                                           \
		 ? qsort((vector)->items, (vector)->count, sizeof(*(vector)->items), compare)      \
		 : (void)0)

/* In a vector that is sorted by `field`: how many items have it at `limit` or below. */
#define vector_count_up_to(vector, field, limit)                                                   \
	({                                                                                         \
		size_t low = 0, high = (vector)->count;                                            \
		while (low < high) {                                                               \
			size_t middle = low + (high - low) / 2;                                    \
			if ((vector)->items[middle].field <= (limit))                              \
				low = middle + 1;                                                  \
			else                                                                       \
				high = middle;                                                     \
		}                                                                                  \
		low;                                                                               \
	})

#define vector_for_each(item, vector)                                                              \
	for (__typeof__(*(vector)->items) *item = (vector)->items;                                 \
	     (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define vector_deinit(vector)                                                                      \
	(free((vector)->items), (vector)->items = NULL, (vector)->count = (vector)->capacity = 0)

/* The result that qsort wants for two numbers. */
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

typedef VECTOR(int) int_vector;
typedef VECTOR(char) byte_vector;
typedef VECTOR(char *) text_vector; /* It owns the texts. */

static inline void text_vector_deinit(text_vector *texts)
{
	vector_for_each(text, texts)
		free(*text);
	vector_deinit(texts);
}

static inline bool int_vector_has(const int_vector *vector, int wanted)
{
	vector_for_each(item, vector) {
		if (*item == wanted)
			return true;
	}
	return false;
}
