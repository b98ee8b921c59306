#include "formats/json/numbers.h"

#define MOST_FIXED_POINT ((1ULL << 62) - 1)

static unsigned int digit_of(char byte)
{
	return (unsigned char)byte - (unsigned int)'0';
}

bool json_to_magnitude(struct json_text text, uint64_t *magnitude_out, bool *is_negative_out)
{
	size_t at = text.size && *text.bytes == '-';
	*is_negative_out = at;
	if (at == text.size)
		return false;
	uint64_t value = 0;
	for (; at < text.size; at++) {
		unsigned int digit = digit_of(text.bytes[at]);
		if (digit > 9 || __builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, digit, &value))
			return false;
	}
	*magnitude_out = value;
	return true;
}

bool json_to_integer(struct json_text text, int64_t *integer_out)
{
	uint64_t magnitude;
	bool is_negative;
	if (!json_to_magnitude(text, &magnitude, &is_negative) ||
	    magnitude > (uint64_t)INT64_MAX + is_negative)
		return false;
	*integer_out = (int64_t)(is_negative ? -magnitude : magnitude);
	return true;
}

bool json_to_real(struct json_text text, double *real_out)
{
	if (!text.size)
		return false;
	char *end;
	*real_out = strtod(text.bytes, &end);
	return end == text.bytes + text.size;
}

/* What follows the digits: nothing, or an exponent. */
static bool read_exponent(const char *at, const char *end, int64_t *exponent_out)
{
	*exponent_out = 0;
	if (at == end)
		return true;
	if (*at != 'e' && *at != 'E')
		return false;
	at += 1 + (end - at > 1 && at[1] == '+');
	return json_to_integer((struct json_text){ at, (size_t)(end - at) }, exponent_out) &&
	       *exponent_out > -1000 && *exponent_out < 1000;
}

bool json_to_fixed_point(struct json_text text, int decimals, int64_t *value_out)
{
	if (!text.size)
		return false;
	bool is_negative = *text.bytes == '-';
	const char *start = text.bytes + is_negative, *end = text.bytes + text.size;
	const char *after = start, *point = NULL;
	for (; after < end && (digit_of(*after) <= 9 || (*after == '.' && !point)); after++)
		point = *after == '.' ? after : point;
	int64_t exponent;
	if (after - start == (point != NULL) || !read_exponent(after, end, &exponent))
		return false;

	/* The digits that count, with zeros for those that are missing; the next one rounds. */
	int64_t wanted = (point ?: after) - start + exponent + decimals;
	uint64_t value = 0;
	for (const char *at = start; wanted >= 0; wanted--) {
		at += at == point;
		unsigned int digit = at < after ? digit_of(*at++) : 0;
		if (wanted && value > MOST_FIXED_POINT / 10)
			return false;
		value = wanted ? value * 10 + digit : value + (digit >= 5);
	}
	*value_out = is_negative ? -(int64_t)value : (int64_t)value;
	return value <= MOST_FIXED_POINT;
}
