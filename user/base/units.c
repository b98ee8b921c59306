#include "base/units.h"

#include <inttypes.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct unit {
	const char *spellings[4];
	double factor;
};

static const struct unit duration_units[] = {
	{ { "ns" }, 1 },	  { { "us", "µs" }, 1e3 },
	{ { "ms" }, 1e6 },	  { { "", "s", "sec" }, 1e9 },
	{ { "m", "min" }, 60e9 }, { { "h", "hr" }, 3600e9 },
	{ { "d" }, 86400e9 },
};

static const struct unit size_units[] = {
	{ { "", "B" }, 1 },
	{ { "K", "KB", "Ki", "KiB" }, 0x1p10 },
	{ { "M", "MB", "Mi", "MiB" }, 0x1p20 },
	{ { "G", "GB", "Gi", "GiB" }, 0x1p30 },
	{ { "T", "TB", "Ti", "TiB" }, 0x1p40 },
};

static double factor_of(const char *spelling, const struct unit *units, size_t unit_count)
{
	for (size_t i = 0; i < unit_count; i++) {
		for (size_t j = 0; j < ARRAY_SIZE(units->spellings) && units[i].spellings[j]; j++) {
			if (!strcasecmp(spelling, units[i].spellings[j]))
				return units[i].factor;
		}
	}
	return 0;
}

static bool parse(const char *text, const struct unit *units, size_t unit_count, uint64_t *out)
{
	char *end;
	double number = strtod(text, &end);
	/* strtod also takes signs, exponents, hexadecimal and "inf". */
	if (end == text || end != text + strspn(text, "0123456789."))
		return false;
	double value = number * factor_of(end + strspn(end, " "), units, unit_count);
	if (value < 1 || value > 0x1p62)
		return false;
	*out = (uint64_t)(value + 0.5);
	return true;
}

struct error *units_parse_duration(const char *text, uint64_t *ns_out)
{
	if (parse(text, duration_units, ARRAY_SIZE(duration_units), ns_out))
		return NULL;
	return error_create("'%s' is not a duration above zero, such as 30s, 500ms or 1.5m", text);
}

struct error *units_parse_size(const char *text, uint64_t *bytes_out)
{
	if (parse(text, size_units, ARRAY_SIZE(size_units), bytes_out))
		return NULL;
	return error_create("'%s' is not a size above zero, such as 512M or 1GiB", text);
}

static struct units_text scaled(uint64_t amount, double step, const char *const names[4])
{
	double value = (double)amount;
	size_t index = 0;
	for (; index < 3 && value >= step; index++)
		value /= step;
	struct units_text out;
	snprintf(out.text, sizeof(out.text), "%.*f %s", index ? 1 : 0, value, names[index]);
	return out;
}

struct units_text units_duration(uint64_t ns)
{
	return scaled(ns, 1000, (const char *const[]){ "ns", "us", "ms", "s" });
}

struct units_text units_size(uint64_t bytes)
{
	return scaled(bytes, 1024, (const char *const[]){ "B", "KiB", "MiB", "GiB" });
}

struct units_text units_count(uint64_t count)
{
	char digits[24];
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	struct units_text out = { 0 };
	char *at = out.text;
	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*at++ = ',';
		*at++ = digits[i];
	}
	return out;
}
