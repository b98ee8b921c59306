/* Protobuf's wire format. Writing is inline, because every call passes through it. */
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
bool proto_read_varint(struct proto_span *rest, uint64_t *value_out);
bool proto_read_field(struct proto_span *rest, struct proto_field *field_out);
/* Finds the first field with that number. */
bool proto_find_field(struct proto_span message, unsigned int number,
		      struct proto_field *field_out);
/* The same for a varint; 0 if there is none. */
uint64_t proto_find_number(struct proto_span message, unsigned int number);
