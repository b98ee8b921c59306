#include "formats/perfetto/plain_events.h"

struct open_packet packet_open(byte_vector *out, unsigned int payload_field)
{
	size_t packet = proto_begin(out, TRACE_PACKET);
	return (struct open_packet){ packet, proto_begin(out, payload_field) };
}

struct open_packet packet_open_at(byte_vector *out, uint64_t time_ns, unsigned int payload_field)
{
	size_t packet = proto_begin(out, TRACE_PACKET);
	proto_number(out, PACKET_TIMESTAMP, time_ns);
	proto_number(out, PACKET_SEQUENCE_ID, PLAIN_SEQUENCE_ID);
	return (struct open_packet){ packet, proto_begin(out, payload_field) };
}

struct open_packet packet_open_track(byte_vector *out, uint64_t uuid, const char *name)
{
	struct open_packet open = packet_open(out, PACKET_TRACK_DESCRIPTOR);
	proto_number(out, TRACK_UUID, uuid);
	proto_string(out, TRACK_NAME, name);
	return open;
}

struct open_packet packet_open_event(byte_vector *out, uint64_t time_ns, uint64_t track_uuid,
				     unsigned int type)
{
	struct open_packet open = packet_open_at(out, time_ns, PACKET_TRACK_EVENT);
	proto_number(out, TRACK_EVENT_TYPE, type);
	proto_number(out, TRACK_EVENT_TRACK_UUID, track_uuid);
	return open;
}

void packet_close(byte_vector *out, struct open_packet open)
{
	proto_end(out, open.payload);
	proto_end(out, open.packet);
}

void plain_annotate_text(byte_vector *out, const char *name, const char *text)
{
	size_t annotation = proto_begin(out, TRACK_EVENT_ANNOTATION);
	proto_string(out, ANNOTATION_NAME, name);
	proto_string(out, ANNOTATION_STRING, text);
	proto_end(out, annotation);
}

void plain_annotate_number(byte_vector *out, const char *name, uint64_t number)
{
	size_t annotation = proto_begin(out, TRACK_EVENT_ANNOTATION);
	proto_string(out, ANNOTATION_NAME, name);
	proto_number(out, ANNOTATION_INT, number);
	proto_end(out, annotation);
}
