/* Keeps a vector sorted as items come, most of them in order. */
#pragma once

#include "base/vector.h"

/* Puts the variable `item` after all those whose `field` is not greater. */
#define vector_insert_in_order(vector, field, item)                                                \
	do {                                                                                       \
		size_t place = (vector)->count;                                                    \
		vector_push(vector, item);                                                         \
		for (; place && (vector)->items[place - 1].field > (item).field; place--)          \
			(vector)->items[place] = (vector)->items[place - 1];                       \
		(vector)->items[place] = (item);                                                   \
	} while (0)
