#include "formats/perfetto/proto.h"

void proto_end_long(byte_vector *out, size_t start)
{
	char length[MAX_VARINT_BYTES];
	size_t size = out->count - start;
	size_t extra = (size_t)(proto_put_varint(length, size) - length) - 1;
	vector_reserve(out, extra);
	memmove(out->items + start + extra, out->items + start, size);
	memcpy(out->items + start - 1, length, extra + 1);
	out->count += extra;
}

bool proto_read_varint(struct proto_span *rest, uint64_t *value_out)
{
	*value_out = 0;
	for (size_t i = 0; i < MIN(rest->size, MAX_VARINT_BYTES); i++) {
		*value_out |= (uint64_t)(rest->bytes[i] & 0x7f) << 7 * i;
		if (!(rest->bytes[i] & 0x80)) {
			*rest = (struct proto_span){ rest->bytes + i + 1, rest->size - i - 1 };
			return true;
		}
	}
	return false;
}

bool proto_read_field(struct proto_span *rest, struct proto_field *field_out)
{
	struct proto_span cursor = *rest;
	uint64_t tag, size = 0;
	if (!proto_read_varint(&cursor, &tag) || tag >> 3 == 0)
		return false;
	*field_out = (struct proto_field){ .number = tag >> 3, .type = tag & 7 };

	bool valid = true;
	if (field_out->type == WIRE_VARINT)
		valid = proto_read_varint(&cursor, &field_out->value);
	else if (field_out->type == WIRE_BYTES)
		valid = proto_read_varint(&cursor, &size);
	else if (field_out->type == WIRE_FIXED64 || field_out->type == WIRE_FIXED32)
		size = field_out->type == WIRE_FIXED64 ? 8 : 4;
	else
		valid = false;
	if (!valid || size > cursor.size)
		return false;
	field_out->content = (struct proto_span){ cursor.bytes, size };
	*rest = (struct proto_span){ cursor.bytes + size, cursor.size - size };
	return true;
}

bool proto_find_field(struct proto_span message, unsigned int number, struct proto_field *field_out)
{
	while (proto_read_field(&message, field_out)) {
		if (field_out->number == number)
			return true;
	}
	return false;
}

uint64_t proto_find_number(struct proto_span message, unsigned int number)
{
	struct proto_field field;
	return proto_find_field(message, number, &field) ? field.value : 0;
}
