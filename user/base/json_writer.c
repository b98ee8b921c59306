#include "base/json_writer.h"

#include <math.h>

#include "base/text.h"

static void append_literal(byte_vector *out, const char *text)
{
	size_t size = strlen(text);
	vector_append(out, text, size);
}

void json_append_text(byte_vector *out, const char *text)
{
	vector_push(out, '"');
	while (*text) {
		size_t size = 0;
		while (text[size] >= ' ' && text[size] <= '~' && text[size] != '"' &&
		       text[size] != '\\')
			size++;
		vector_append(out, text, size);
		text += size;
		if (!*text)
			break;
		uint32_t character;
		size = text_steering_at(text, &character);
		if (size) {
			text_append_format(out, "\\u%04x", character);
			text += size;
			continue;
		}
		if (*text == '"' || *text == '\\')
			vector_push(out, '\\');
		vector_push(out, *text++);
	}
	vector_push(out, '"');
}

void json_append_integer(byte_vector *out, uint64_t value)
{
	char digits[20], *first = digits + sizeof(digits);
	do
		*--first = (char)('0' + value % 10);
	while (value /= 10);
	size_t size = digits + sizeof(digits) - first;
	vector_append(out, first, size);
}

void json_begin_value(byte_vector *out, const char *name)
{
	if (out->count && !strchr("{[\n", out->items[out->count - 1]))
		vector_push(out, ',');
	if (!name)
		return;
	json_append_text(out, name);
	vector_push(out, ':');
}

void json_open_object(byte_vector *out, const char *name)
{
	json_begin_value(out, name);
	vector_push(out, '{');
}

void json_close_object(byte_vector *out)
{
	vector_push(out, '}');
}

void json_open_array(byte_vector *out, const char *name)
{
	json_begin_value(out, name);
	vector_push(out, '[');
}

void json_close_array(byte_vector *out)
{
	vector_push(out, ']');
}

void json_add_text(byte_vector *out, const char *name, const char *text)
{
	if (!text || !*text)
		return;
	json_begin_value(out, name);
	json_append_text(out, text);
}

void json_add_integer(byte_vector *out, const char *name, uint64_t value)
{
	json_begin_value(out, name);
	json_append_integer(out, value);
}

void json_add_signed(byte_vector *out, const char *name, int64_t value)
{
	json_begin_value(out, name);
	if (value < 0)
		vector_push(out, '-');
	json_append_integer(out, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_add_number(byte_vector *out, const char *name, double value)
{
	if (!isfinite(value))
		return;
	json_begin_value(out, name);
	text_append_format(out, "%.15g", value);
}

void json_add_bool(byte_vector *out, const char *name, bool value)
{
	json_begin_value(out, name);
	append_literal(out, value ? "true" : "false");
}
