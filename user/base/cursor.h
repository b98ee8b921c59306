/*
 * Reads little-endian data that cannot be trusted. Past the end, every read gives 0 and the cursor
 * stays failed, so one test after a series of reads is enough.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
	const uint8_t *at, *end;
	bool failed;
};

static inline struct cursor cursor_over(const void *bytes, size_t size)
{
	return (struct cursor){ bytes, size ? (const uint8_t *)bytes + size : bytes };
}

static inline size_t cursor_left(const struct cursor *cursor)
{
	return (size_t)(cursor->end - cursor->at);
}

static inline void cursor_fail(struct cursor *cursor)
{
	cursor->at = cursor->end;
	cursor->failed = true;
}

/* Moves past `size` bytes, and returns a cursor over them. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
	if (size > cursor_left(cursor)) {
		cursor_fail(cursor);
		return *cursor;
	}
	struct cursor part = cursor_over(cursor->at, size);
	cursor->at = part.end;
	return part;
}

/* Of 1 to 8 bytes. */
static inline uint64_t cursor_unsigned(struct cursor *cursor, size_t size)
{
	uint64_t value = 0;
	struct cursor part = cursor_take(cursor, size);
	if (!part.failed)
		memcpy(&value, part.at, size);
	return value;
}

static inline int64_t sign_extend(uint64_t value, unsigned int bits)
{
	unsigned int spare = bits && bits < 64 ? 64 - bits : 0;
	return (int64_t)(value << spare) >> spare;
}

static inline int64_t cursor_signed(struct cursor *cursor, size_t size)
{
	return sign_extend(cursor_unsigned(cursor, size), size * 8);
}

static inline uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
	uint64_t value = 0;
	for (unsigned int bits = 0; bits < 64; bits += 7) {
		uint64_t byte = cursor_unsigned(cursor, 1);
		value |= (byte & 0x7f) << bits;
		if (!(byte & 0x80))
			return is_signed ? (uint64_t)sign_extend(value, bits + 7) : value;
	}
	cursor_fail(cursor);
	return 0;
}

/* Returns "" if there is no NUL. */
static inline const char *cursor_string(struct cursor *cursor)
{
	size_t length =
		cursor_left(cursor) ? strnlen((const char *)cursor->at, cursor_left(cursor)) : 0;
	struct cursor part = cursor_take(cursor, length + 1);
	return part.failed ? "" : (const char *)part.at;
}
