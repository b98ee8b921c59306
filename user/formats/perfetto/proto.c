#include "formats/perfetto/proto.h"

#include <math.h>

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

struct proto_span proto_find_content(struct proto_span message, unsigned int number)
{
	struct proto_field field;
	return proto_find_field(message, number, &field) ? field.content : (struct proto_span){ 0 };
}

void proto_unpack(struct proto_span message, struct proto_field *by_number, size_t count)
{
	memset(by_number, 0, count * sizeof(*by_number));
	for (struct proto_field field; proto_read_field(&message, &field);) {
		if (field.number < count)
			by_number[field.number] = field;
	}
}

double proto_field_double(const struct proto_field *field)
{
	double value = NAN;
	if (field->type == WIRE_FIXED64)
		memcpy(&value, field->content.bytes, sizeof(value));
	return value;
}

bool proto_span_is(struct proto_span span, const char *text)
{
	return span.size == strlen(text) && (!span.size || !memcmp(span.bytes, text, span.size));
}
