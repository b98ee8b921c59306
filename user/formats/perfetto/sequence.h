/* A packet sequence with interned data, whose timestamps are small deltas. */
#pragma once

#include "formats/perfetto/interning.h"
#include "formats/perfetto/plain_events.h"

/* Once its interning is emptied, it starts afresh. */
struct sequence {
	uint32_t id;	   /* Also the uuid of its default track. */
	uint64_t clock_ns; /* Where its clock stands; 0 before the first packet. */
	struct interning interning;
	bool has_samples; /* Of the CPU. */
};

void sequence_restart(struct sequence *sequence, uint64_t time_ns, byte_vector *out);

/* The first packet has to intern something. */
static inline struct open_packet sequence_open(struct sequence *sequence, uint64_t time_ns,
					       unsigned int payload_field, byte_vector *out)
{
	if (!sequence->interning.ids.count)
		sequence_restart(sequence, time_ns, out);

	struct open_packet open = { .packet = proto_begin(out, TRACE_PACKET) };
	if (time_ns >= sequence->clock_ns) {
		proto_number(out, PACKET_TIMESTAMP, time_ns - sequence->clock_ns);
		sequence->clock_ns = time_ns;
	} else {
		proto_number(out, PACKET_TIMESTAMP, time_ns);
		proto_number(out, PACKET_CLOCK_ID, CLOCK_ID_BOOTTIME);
	}
	proto_number(out, PACKET_SEQUENCE_ID, sequence->id);
	open.payload = proto_begin(out, payload_field);
	return open;
}

static inline void sequence_close(struct sequence *sequence, struct open_packet open,
				  byte_vector *out)
{
	proto_end(out, open.payload);
	byte_vector *added = &sequence->interning.added;
	if (added->count)
		proto_bytes(out, PACKET_INTERNED_DATA, added->items, added->count);
	added->count = 0;
	proto_end(out, open.packet);
}
