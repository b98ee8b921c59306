#include "formats/perfetto/device_packets.h"

#include <ctype.h>
#include <inttypes.h>

enum { UUID_BYTES = 16, HIGHEST_CPU = 1023 };

void device_list_deinit(struct device_list *list)
{
	vector_for_each(entry, &list->entries)
		vector_deinit(entry);
	vector_deinit(&list->entries);
}

/* Of the usual five groups, with or without a prefix such as "GPU-". */
static bool parse_uuid(const char *text, uint8_t bytes[UUID_BYTES])
{
	enum { TEXT_LENGTH = 36 };
	if (strlen(text) < TEXT_LENGTH)
		return false;
	const char *at = text + strlen(text) - TEXT_LENGTH;
	for (int i = 0; i < UUID_BYTES; i++, at += 2) {
		at += *at == '-';
		if (!isxdigit((unsigned char)at[0]) || !isxdigit((unsigned char)at[1]))
			return false;
		bytes[i] = strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16);
	}
	return true;
}

static void put_if_known(byte_vector *out, unsigned int field, const char *text)
{
	if (*text)
		proto_string(out, field, text);
}

static void describe_device(const struct device_info *info, byte_vector *entry)
{
	entry->count = 0;
	put_if_known(entry, GPU_NAME, info->name);
	put_if_known(entry, GPU_VENDOR, info->vendor);
	put_if_known(entry, GPU_PCI_ADDRESS, info->pci_address);
	uint8_t uuid[UUID_BYTES];
	if (parse_uuid(info->uuid, uuid))
		proto_bytes(entry, GPU_UUID, uuid, sizeof(uuid));
	if (*info->uuid) {
		size_t extra = proto_begin(entry, GPU_EXTRA);
		proto_string(entry, EXTRA_KEY, "vendor_uuid");
		proto_string(entry, EXTRA_VALUE, info->uuid);
		proto_end(entry, extra);
	}
}

void device_list_put(struct device_list *list, const struct device_info *info, byte_vector *out)
{
	while (list->entries.count <= (size_t)info->device)
		vector_push(&list->entries, (byte_vector){ 0 });
	describe_device(info, &list->entries.items[info->device]);

	struct open_packet open = packet_open(out, PACKET_GPU_INFO);
	vector_for_each(entry, &list->entries)
		proto_bytes(out, GPU_INFO_GPU, entry->count ? entry->items : "", entry->count);
	packet_close(out, open);
}

void device_error_put(uint64_t time_ns, const struct device_error *error, byte_vector *out)
{
	AUTO_FREE char *tag = must_format("GPU %d Xid %" PRIu64, error->device, error->xid);
	struct open_packet open = packet_open_at(out, time_ns, PACKET_GPU_LOG);
	proto_number(out, GPU_LOG_SEVERITY, SEVERITY_ERROR);
	proto_string(out, GPU_LOG_TAG, tag);
	proto_string(out, GPU_LOG_MESSAGE, *error->message ? error->message : tag);
	packet_close(out, open);
}

static size_t begin_generic(const struct kernel_event *event, byte_vector *out)
{
	size_t payload = proto_begin(out, FTRACE_GENERIC);
	proto_string(out, GENERIC_NAME, event->name);
	for (size_t i = 0; i < event->field_count; i++) {
		const struct kernel_field *field = &event->fields[i];
		size_t message = proto_begin(out, GENERIC_FIELD);
		proto_string(out, GENERIC_FIELD_NAME, field->name);
		if (field->text)
			proto_string(out, GENERIC_FIELD_STRING, field->text);
		else
			proto_number(out, field->is_signed ? GENERIC_FIELD_INT : GENERIC_FIELD_UINT,
				     field->number);
		proto_end(out, message);
	}
	return payload;
}

static size_t begin_payload(const struct event *event, byte_vector *out)
{
	size_t payload;
	switch (event->kind) {
	case EVENT_FREQUENCY:
		payload = proto_begin(out, FTRACE_GPU_FREQUENCY);
		proto_number(out, FREQUENCY_GPU_ID, event->level->device);
		proto_number(out, FREQUENCY_KHZ, event->level->value);
		return payload;
	case EVENT_MEMORY:
		payload = proto_begin(out, FTRACE_GPU_MEMORY);
		proto_number(out, MEMORY_GPU_ID, event->level->device);
		proto_number(out, MEMORY_PID, event->level->pid);
		proto_number(out, MEMORY_BYTES, event->level->value);
		return payload;
	case EVENT_WORK_PERIOD:
		payload = proto_begin(out, FTRACE_GPU_WORK_PERIOD);
		proto_number(out, WORK_GPU_ID, event->work_period->device);
		proto_number(out, WORK_UID, event->work_period->uid);
		proto_number(out, WORK_START,
			     event->work_period->start_ns + event->work_period->raw_lag_ns);
		proto_number(out, WORK_END,
			     event->work_period->end_ns + event->work_period->raw_lag_ns);
		proto_number(out, WORK_ACTIVE, event->work_period->active_ns);
		return payload;
	default:
		return begin_generic(event->kernel_event, out);
	}
}

void ftrace_event_put(const struct event *event, byte_vector *out)
{
	/* Perfetto needs a CPU and a thread, also for what has neither. */
	const struct kernel_event *fired = event->kind == EVENT_KERNEL ? event->kernel_event : NULL;
	struct open_packet open = packet_open(out, PACKET_FTRACE_BUNDLE);
	proto_number(out, BUNDLE_CPU, fired ? MIN(fired->cpu, HIGHEST_CPU) : 0);
	size_t message = proto_begin(out, BUNDLE_EVENT);
	proto_number(out, FTRACE_TIMESTAMP, event->time_ns);
	proto_number(out, FTRACE_TID, fired ? fired->tid : 0);
	proto_end(out, begin_payload(event, out));
	proto_end(out, message);
	packet_close(out, open);
}
