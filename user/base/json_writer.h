/*
 * Appends members to JSON text, with a comma where one is due. `name` is NULL for an array's item
 * or the outermost value. What is unknown is left out.
 */
#pragma once

#include <stdint.h>

#include "base/vector.h"

void json_open_object(byte_vector *out, const char *name);
void json_close_object(byte_vector *out);
void json_open_array(byte_vector *out, const char *name);
void json_close_array(byte_vector *out);

/* `text` is valid UTF-8. NULL and "" add nothing. Nothing in the result can steer a terminal. */
void json_add_text(byte_vector *out, const char *name, const char *text);
void json_add_integer(byte_vector *out, const char *name, uint64_t value);
void json_add_signed(byte_vector *out, const char *name, int64_t value);
/* What is not finite adds nothing. */
void json_add_number(byte_vector *out, const char *name, double value);
void json_add_bool(byte_vector *out, const char *name, bool value);

/* For a value that those cannot write: the comma and the name, and then its parts. */
void json_begin_value(byte_vector *out, const char *name);
void json_append_text(byte_vector *out, const char *text);
void json_append_integer(byte_vector *out, uint64_t value);
