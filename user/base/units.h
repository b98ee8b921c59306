/* Durations, sizes and counts as people write them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* "30" (seconds), "500ms", "1.5m", "2h". Zero is refused. */
struct error *units_parse_duration(const char *text, uint64_t *ns_out);
/* "4096", "512M", "1GiB". K, M, G and T count in 1024s however they are spelled. */
struct error *units_parse_size(const char *text, uint64_t *bytes_out);

/* Returned by value, so that a call can stand in an argument list. */
struct units_text {
	char text[32];
};
struct units_text units_duration(uint64_t ns);
struct units_text units_size(uint64_t bytes);
struct units_text units_count(uint64_t count);

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
