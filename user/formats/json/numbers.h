/* Numbers from their text, also where that was in quotes. Each fails unless all of it is one. */
#pragma once

#include "formats/json/scanner.h"

/* Only digits, with or without a minus, and of at most 64 bits. */
bool json_to_magnitude(struct json_text text, uint64_t *magnitude_out, bool *is_negative_out);
bool json_to_integer(struct json_text text, int64_t *integer_out);
bool json_to_real(struct json_text text, double *real_out);
/* The number times 10^decimals, rounded, and never by way of a double. It must be under 2^62. */
bool json_to_fixed_point(struct json_text text, int decimals, int64_t *value_out);

static inline bool json_to_thousandths(struct json_text text, int64_t *thousandths_out)
{
	return json_to_fixed_point(text, 3, thousandths_out);
}
