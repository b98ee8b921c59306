#include "base/json_writer.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

static void begin_value(byte_vector *out, const char *name)
{
	if (out->count && !strchr("{[\n", out->items[out->count - 1]))
		vector_push(out, ',');
	if (name)
		text_append_format(out, "\"%s\":", name);
}

void json_open_object(byte_vector *out, const char *name)
{
	begin_value(out, name);
	vector_push(out, '{');
}

void json_close_object(byte_vector *out)
{
	vector_push(out, '}');
}

void json_open_array(byte_vector *out, const char *name)
{
	begin_value(out, name);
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
	begin_value(out, name);
	vector_push(out, '"');
	for (const char *at = text; *at; at++) {
		uint32_t character;
		size_t size = text_steering_at(at, &character);
		if (size) {
			text_append_format(out, "\\u%04x", character);
			at += size - 1;
			continue;
		}
		if (*at == '"' || *at == '\\')
			vector_push(out, '\\');
		vector_push(out, *at);
	}
	vector_push(out, '"');
}

void json_add_integer(byte_vector *out, const char *name, uint64_t value)
{
	begin_value(out, name);
	text_append_format(out, "%" PRIu64, value);
}

void json_add_signed(byte_vector *out, const char *name, int64_t value)
{
	begin_value(out, name);
	text_append_format(out, "%" PRId64, value);
}

void json_add_number(byte_vector *out, const char *name, double value)
{
	if (!isfinite(value))
		return;
	begin_value(out, name);
	text_append_format(out, "%.15g", value);
}

void json_add_bool(byte_vector *out, const char *name, bool value)
{
	begin_value(out, name);
	text_append_format(out, "%s", value ? "true" : "false");
}
