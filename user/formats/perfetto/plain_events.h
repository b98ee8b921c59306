/* TrackEvents without interned data or deltas, for the parts of the writer that make few. */
#pragma once

#include "formats/perfetto/fields.h"
#include "formats/perfetto/proto.h"

enum { PLAIN_SEQUENCE_ID = 1 };

/* The uuids of thread tracks are 32-bit. */
#define PROCESS_TRACK_UUID(pid) (1ULL << 32 | (uint32_t)(pid))
#define LANE_TRACK_UUID(number) (2ULL << 32 | (uint32_t)(number))
#define COUNTER_TRACK_UUID(number) (3ULL << 32 | (uint32_t)(number))
#define OFF_CPU_TRACK_UUID(number) (4ULL << 32 | (uint32_t)(number))

/* Added to the number of a capture. The flows of scheduler jobs count from 1. */
#define CAPTURE_FLOW_BIT (1ULL << 62)

/* A packet and its payload, which packet_close ends. */
struct open_packet {
	size_t packet, payload;
};

struct open_packet packet_open(byte_vector *out, unsigned int payload_field);
struct open_packet packet_open_at(byte_vector *out, uint64_t time_ns, unsigned int payload_field);
struct open_packet packet_open_track(byte_vector *out, uint64_t uuid, const char *name);
struct open_packet packet_open_event(byte_vector *out, uint64_t time_ns, uint64_t track_uuid,
				     unsigned int type);
void packet_close(byte_vector *out, struct open_packet open);

void plain_annotate_text(byte_vector *out, const char *name, const char *text);
void plain_annotate_number(byte_vector *out, const char *name, uint64_t number);
