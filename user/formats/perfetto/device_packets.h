/* The list of devices, their errors, and what Perfetto reads as ftrace events. */
#pragma once

#include "event/event.h"
#include "formats/perfetto/plain_events.h"

/* A device's number is its place in the list, so all are written each time. Zeroed, it is empty. */
struct device_list {
	VECTOR(byte_vector) entries;
};

void device_list_deinit(struct device_list *list);
void device_list_put(struct device_list *list, const struct device_info *info, byte_vector *out);

void device_error_put(uint64_t time_ns, const struct device_error *error, byte_vector *out);
/* Takes EVENT_FREQUENCY, EVENT_MEMORY, EVENT_WORK_PERIOD and EVENT_KERNEL. */
void ftrace_event_put(const struct event *event, byte_vector *out);
