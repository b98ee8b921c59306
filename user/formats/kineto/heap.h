/* A binary heap in a vector. `is_before` takes two items; the first of all is items[0]. */
#pragma once

#include "base/vector.h"

#define heap_push(heap, item, is_before)                                                           \
	do {                                                                                       \
		size_t hole = (heap)->count;                                                       \
		vector_push(heap, item);                                                           \
		for (; hole && is_before(item, (heap)->items[(hole - 1) / 2]);                     \
		     hole = (hole - 1) / 2)                                                        \
			(heap)->items[hole] = (heap)->items[(hole - 1) / 2];                       \
		(heap)->items[hole] = (item);                                                      \
	} while (0)

/* Restores the order after a change of the first item. */
#define heap_settle(heap, is_before)                                                               \
	do {                                                                                       \
		__typeof__(*(heap)->items) *all = (heap)->items, moved = all[0];                   \
		size_t hole = 0;                                                                   \
		for (size_t child = 1; child < (heap)->count; child = 2 * hole + 1) {              \
			child += child + 1 < (heap)->count &&                                      \
				 is_before(all[child + 1], all[child]);                            \
			if (!is_before(all[child], moved))                                         \
				break;                                                             \
			all[hole] = all[child];                                                    \
			hole = child;                                                              \
		}                                                                                  \
		all[hole] = moved;                                                                 \
	} while (0)

#define heap_drop_first(heap, is_before)                                                           \
	do {                                                                                       \
		(heap)->items[0] = (heap)->items[--(heap)->count];                                 \
		heap_settle(heap, is_before);                                                      \
	} while (0)
