#include "formats/perfetto/part_records.h"

#include <limits.h>

#include "formats/perfetto/plain_events.h"
#include "formats/perfetto/records.h"

/* The fields before these are a start's. */
enum {
	PART_NAME = 8,
	PART_OWN_START,
	PART_ID_SHIFT,
	PART_CPU_SHIFT,
	PART_PLACE,
	PART_IS_JOINED,
	PART_DEVICE,
	DEVICE_OWN = 1,
	DEVICE_MERGED,
};

static void put_part(const struct part *part, byte_vector *out)
{
	record_put_start(&part->start, out);
	proto_string(out, PART_NAME, part->name);
	proto_number(out, PART_OWN_START, part->own_start_ns);
	proto_number(out, PART_ID_SHIFT, part->id_shift);
	proto_number(out, PART_CPU_SHIFT, part->cpu_shift);
	proto_string(out, PART_PLACE, part->place);
	proto_number(out, PART_IS_JOINED, part->is_joined);
	for (int own = 0; own < MAX_DEVICES; own++) {
		if (!part->device_after[own])
			continue;
		size_t pair = proto_begin(out, PART_DEVICE);
		proto_number(out, DEVICE_OWN, own);
		proto_number(out, DEVICE_MERGED, part->device_after[own] - 1);
		proto_end(out, pair);
	}
}

void part_record_put(const struct event *event, byte_vector *out)
{
	bool is_begin = event->kind == EVENT_PART_BEGIN;
	struct open_packet open = packet_open_at(out, event->time_ns, PACKET_RECORD);
	size_t content = proto_begin(out, is_begin ? RECORD_OF_PART_BEGIN : RECORD_OF_PART_END);
	if (is_begin)
		put_part(event->part, out);
	proto_end(out, content);
	packet_close(out, open);
}

static bool read_devices(struct proto_span record, struct part *part)
{
	for (struct proto_field field; proto_read_field(&record, &field);) {
		if (field.number != PART_DEVICE)
			continue;
		uint64_t own = proto_find_number(field.content, DEVICE_OWN);
		uint64_t merged = proto_find_number(field.content, DEVICE_MERGED);
		if (own >= MAX_DEVICES || merged >= MAX_DEVICES)
			return false;
		part->device_after[own] = merged + 1;
	}
	return true;
}

const char *read_part_record(struct trace_reader *reader, const struct proto_field *record)
{
	if (record->number == RECORD_OF_PART_END) {
		reader_emit(reader, (struct event){ EVENT_PART_END, reader->time_ns });
		return NULL;
	}
	PROTO_UNPACK(fields, record->content, PART_IS_JOINED);
	AUTO_FREE char *host = read_text(fields[START_HOST].content);
	AUTO_FREE char *name = read_text(fields[PART_NAME].content);
	AUTO_FREE char *place = read_text(fields[PART_PLACE].content);
	struct part part = {
		name,
		{ host, fields[START_EPOCH].value, fields[START_FOLLOWS_OFF_CPU].value,
		  fields[START_TIMES_DEVICES].value, fields[START_SAMPLE_HZ].value },
		fields[PART_OWN_START].value,
		(int)fields[PART_ID_SHIFT].value,
		(int)fields[PART_CPU_SHIFT].value,
		place,
		fields[PART_IS_JOINED].value,
	};
	if (part.own_start_ns > MAX_READ_NS || fields[PART_ID_SHIFT].value > INT_MAX ||
	    fields[PART_CPU_SHIFT].value > INT_MAX || !read_devices(record->content, &part))
		return OUT_OF_RANGE;
	reader->latest_ns = reader->time_ns;
	reader_emit(reader, (struct event){ EVENT_PART_BEGIN, reader->time_ns, .part = &part });
	return NULL;
}
