/* Protobuf's wire format. What every call passes through is inline. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

enum wire_type { WIRE_VARINT = 0, WIRE_FIXED64 = 1, WIRE_BYTES = 2, WIRE_FIXED32 = 5 };

enum { MAX_VARINT_BYTES = 10 };

static inline char *proto_put_varint(char *at, uint64_t value)
{
	for (; value > 0x7f; value >>= 7)
		*at++ = (char)(value | 0x80);
	*at = (char)value;
	return at + 1;
}

static inline void proto_tagged(byte_vector *out, unsigned int field, enum wire_type type,
				uint64_t value)
{
	vector_reserve(out, (size_t)2 * MAX_VARINT_BYTES);
	char *at = proto_put_varint(out->items + out->count, field << 3 | type);
	out->count = (size_t)(proto_put_varint(at, value) - out->items);
}

static inline void proto_number(byte_vector *out, unsigned int field, uint64_t value)
{
	proto_tagged(out, field, WIRE_VARINT, value);
}

static inline void proto_fixed64(byte_vector *out, unsigned int field, uint64_t value)
{
	vector_reserve(out, MAX_VARINT_BYTES);
	char *end = proto_put_varint(out->items + out->count, field << 3 | WIRE_FIXED64);
	out->count = (size_t)(end - out->items);
	vector_append(out, &value, sizeof(value));
}

static inline void proto_double(byte_vector *out, unsigned int field, double value)
{
	uint64_t bits;
	memcpy(&bits, &value, sizeof(bits));
	proto_fixed64(out, field, bits);
}

static inline void proto_bytes(byte_vector *out, unsigned int field, const void *bytes, size_t size)
{
	proto_tagged(out, field, WIRE_BYTES, size);
	vector_append(out, bytes, size);
}

static inline void proto_string(byte_vector *out, unsigned int field, const char *text)
{
	proto_bytes(out, field, text, strlen(text));
}

/* Opens a nested message. Pass the result to proto_end. */
static inline size_t proto_begin(byte_vector *out, unsigned int field)
{
	proto_tagged(out, field, WIRE_BYTES, 0);
	return out->count;
}

void proto_end_long(byte_vector *out, size_t start);

static inline void proto_end(byte_vector *out, size_t start)
{
	if (out->count - start <= 0x7f)
		out->items[start - 1] = (char)(out->count - start);
	else
		proto_end_long(out, start);
}

struct proto_span {
	const char *bytes;
	size_t size;
};

struct proto_field {
	uint64_t number;
	enum wire_type type;
	uint64_t value;		   /* Of a varint. */
	struct proto_span content; /* Of anything else. */
};

/* Both move `rest` on, and return false if it does not start with a whole, valid one. */
static inline __attribute__((always_inline)) bool proto_read_varint(struct proto_span *rest,
								    uint64_t *value_out)
{
	const unsigned char *bytes = (const unsigned char *)rest->bytes;
	if (__builtin_expect(rest->size && bytes[0] < 0x80, true)) {
		*value_out = bytes[0];
		*rest = (struct proto_span){ rest->bytes + 1, rest->size - 1 };
		return true;
	}
	if (__builtin_expect(rest->size > 1 && bytes[1] < 0x80, true)) {
		*value_out = (bytes[0] & 0x7fU) | bytes[1] << 7;
		*rest = (struct proto_span){ rest->bytes + 2, rest->size - 2 };
		return true;
	}
	uint64_t value = 0;
	for (size_t i = 0; i < MIN(rest->size, MAX_VARINT_BYTES); i++) {
		value |= (uint64_t)(bytes[i] & 0x7f) << 7 * i;
		if (bytes[i] < 0x80) {
			*value_out = value;
			*rest = (struct proto_span){ rest->bytes + i + 1, rest->size - i - 1 };
			return true;
		}
	}
	return false;
}

static inline __attribute__((always_inline)) bool proto_read_field(struct proto_span *rest,
								   struct proto_field *field_out)
{
	struct proto_span cursor = *rest;
	uint64_t tag, value = 0, size = 0;
	if (!proto_read_varint(&cursor, &tag) || tag >> 3 == 0)
		return false;

	enum wire_type type = tag & 7;
	bool valid = type == WIRE_FIXED64 || type == WIRE_FIXED32;
	if (type == WIRE_VARINT)
		valid = proto_read_varint(&cursor, &value);
	else if (type == WIRE_BYTES)
		valid = proto_read_varint(&cursor, &size);
	else
		size = type == WIRE_FIXED64 ? 8 : 4;
	if (!valid || size > cursor.size)
		return false;
	*field_out = (struct proto_field){ tag >> 3, type, value, { cursor.bytes, size } };
	*rest = (struct proto_span){ cursor.bytes + size, cursor.size - size };
	return true;
}

/* Takes the next field only if it has that one-byte tag, of a varint or a length. Saves decoding
 * it. */
static inline __attribute__((always_inline)) bool
proto_take(struct proto_span *rest, unsigned int field, enum wire_type type, uint64_t *value_out)
{
	if (!rest->size || (unsigned char)*rest->bytes != (field << 3 | type))
		return false;
	struct proto_span cursor = { rest->bytes + 1, rest->size - 1 };
	if (!proto_read_varint(&cursor, value_out) ||
	    (type == WIRE_BYTES && *value_out > cursor.size))
		return false;
	*rest = cursor;
	return true;
}

static inline __attribute__((always_inline)) bool
proto_take_message(struct proto_span *rest, unsigned int field, struct proto_span *content_out)
{
	uint64_t size;
	if (!proto_take(rest, field, WIRE_BYTES, &size))
		return false;
	*content_out = (struct proto_span){ rest->bytes, size };
	*rest = (struct proto_span){ rest->bytes + size, rest->size - size };
	return true;
}

/* Finds the first field with that number. */
bool proto_find_field(struct proto_span message, unsigned int number,
		      struct proto_field *field_out);
/* The same for a varint; 0 if there is none. */
uint64_t proto_find_number(struct proto_span message, unsigned int number);
/* The same for anything else; empty if there is none. */
struct proto_span proto_find_content(struct proto_span message, unsigned int number);
/* Puts each field at its number, if that is under `count`. One that is absent is zeroed. */
void proto_unpack(struct proto_span message, struct proto_field *by_number, size_t count);
/* Declares such an array, with room for the highest number that is wanted. */
#define PROTO_UNPACK(name, message, highest)                                                       \
	struct proto_field name[(highest) + 1];                                                    \
	proto_unpack(message, name, ARRAY_SIZE(name))
/* NAN if it is of another type. */
double proto_field_double(const struct proto_field *field);
bool proto_span_is(struct proto_span span, const char *text);
