/* Reads the fields of an event that has fired. One that lies past its end is absent. */
#pragma once

#include "event/event.h"
#include "tracepoints/tracefs.h"

struct fired_event {
	const struct tracepoint_format *format;
	const uint8_t *bytes;
	size_t size;
};

bool fired_number(const struct fired_event *event, const char *name, uint64_t *number_out);
/* Valid UTF-8, to be freed; or NULL. */
char *fired_text(const struct fired_event *event, const char *name);

/* An array becomes a text such as "1,2,3". What was cut short ends in "...". */
typedef VECTOR(struct kernel_field) kernel_field_vector;
kernel_field_vector fired_fields(const struct fired_event *event);
void kernel_fields_deinit(kernel_field_vector *fields);
