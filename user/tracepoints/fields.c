#include "tracepoints/fields.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/cursor.h"
#include "base/text.h"

struct data {
	struct cursor bytes; /* Failed if none of it is there. */
	bool is_cut;
};

static struct data data_at(const struct fired_event *event, size_t offset, size_t size)
{
	struct cursor rest = cursor_over(event->bytes, event->size);
	cursor_take(&rest, offset);
	bool is_cut = size > cursor_left(&rest);
	return (struct data){ rest.failed ? rest
					  : cursor_take(&rest, MIN(size, cursor_left(&rest))),
			      is_cut };
}

static struct data data_of(const struct fired_event *event, const struct tracepoint_field *field)
{
	struct data data = data_at(event, field->offset, field->size);
	if (!field->is_locator || data.is_cut)
		return data.is_cut && field->is_locator ? (struct data){ .is_cut = true } : data;
	size_t offset = cursor_unsigned(&data.bytes, 2), size = cursor_unsigned(&data.bytes, 2);
	return data_at(event, offset + (field->is_relative ? field->offset + field->size : 0),
		       size);
}

static uint64_t take_number(struct cursor *bytes, size_t size, bool is_signed)
{
	return is_signed ? (uint64_t)cursor_signed(bytes, size) : cursor_unsigned(bytes, size);
}

static char *text_of(const struct fired_event *event, const struct tracepoint_field *field)
{
	struct data data = data_of(event, field);
	byte_vector text = { 0 };
	size_t size = cursor_left(&data.bytes);
	if (field->shape == SHAPE_IS_TEXT && size)
		vector_append(&text, data.bytes.at, strnlen((const char *)data.bytes.at, size));
	while (field->shape == SHAPE_IS_ARRAY && cursor_left(&data.bytes) >= field->item_size) {
		char item[24];
		uint64_t number = take_number(&data.bytes, field->item_size, field->is_signed);
		int length =
			snprintf(item, sizeof(item), field->is_signed ? "%s%" PRId64 : "%s%" PRIu64,
				 text.count ? "," : "", number);
		vector_append(&text, item, length);
	}
	if (data.is_cut)
		vector_append(&text, "...", 3);
	vector_push(&text, '\0');
	char *valid = text_valid_utf8(text.items);
	vector_deinit(&text);
	return valid;
}

static bool number_of(const struct fired_event *event, const struct tracepoint_field *field,
		      uint64_t *number_out)
{
	struct data data = data_of(event, field);
	*number_out = take_number(&data.bytes, field->size, field->is_signed);
	return !data.bytes.failed;
}

static const struct tracepoint_field *find(const struct fired_event *event, const char *name,
					   enum field_shape shape)
{
	vector_for_each(field, &event->format->fields) {
		if (field->shape == shape && !strcmp(field->name, name))
			return field;
	}
	return NULL;
}

bool fired_number(const struct fired_event *event, const char *name, uint64_t *number_out)
{
	const struct tracepoint_field *field = find(event, name, SHAPE_IS_NUMBER);
	*number_out = 0;
	return field && number_of(event, field, number_out);
}

char *fired_text(const struct fired_event *event, const char *name)
{
	const struct tracepoint_field *field = find(event, name, SHAPE_IS_TEXT);
	return field ? text_of(event, field) : NULL;
}

kernel_field_vector fired_fields(const struct fired_event *event)
{
	kernel_field_vector fields = { 0 };
	vector_for_each(field, &event->format->fields) {
		struct kernel_field value = { field->name, .is_signed = field->is_signed };
		if (field->shape != SHAPE_IS_NUMBER)
			value.text = text_of(event, field);
		if (value.text || number_of(event, field, &value.number))
			vector_push(&fields, value);
	}
	return fields;
}

void kernel_fields_deinit(kernel_field_vector *fields)
{
	vector_for_each(field, fields)
		free((char *)field->text);
	vector_deinit(fields);
}
