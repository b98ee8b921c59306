/* Streams the packets of a Perfetto trace, with its batches unpacked. */
#pragma once

#include "base/error.h"
#include "formats/input.h"
#include "formats/perfetto/proto.h"

/* Also the limit for a batch once it is unpacked. */
enum { MAX_PACKET_BYTES = 64 << 20 };

/* What is absent is 0 or empty. */
struct packet {
	struct proto_span whole;
	bool has_timestamp;
	uint64_t timestamp, clock_id, sequence_id, sequence_flags;
	struct proto_span interned, record; /* The latter is of records.h. */
	uint64_t payload_field;
	struct proto_span payload;
};

enum { FORESEEN_PACKETS = 16 };

struct packet_visitor {
	struct error *(*visit)(void *context, const struct packet *packet);
	void *context;
	/* Or NULL. It sees a batch's packets up to FORESEEN_PACKETS before their visit. */
	void (*foresee)(void *context, const struct packet *packet);
};

/*
 * A trace that is cut short is read as far as it goes: `cut_bytes_out` is the size of the piece
 * after its last whole packet. An error from `visit` ends the reading, and is returned as it is.
 */
struct error *packet_reader_visit(struct input *input, const struct packet_visitor *visitor,
				  uint64_t *cut_bytes_out);
/* Takes the first of some unpacked packets. Returns false if there is no whole, valid one. */
bool packet_take(struct proto_span *rest, struct packet *packet_out);
/* What a ClockSnapshot says of that clock, or 0. */
uint64_t snapshot_time(struct proto_span snapshot, unsigned int clock_id);
