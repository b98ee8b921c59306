#include "formats/perfetto/packet_reader.h"

#include <inttypes.h>

#include "formats/perfetto/fields.h"
#include "formats/perfetto/unpacker.h"

enum {
	FIRST_READ_BYTES = 16 << 10,
	READ_BYTES = 4 << 20,
	PACKET_TAG = TRACE_PACKET << 3 | WIRE_BYTES
};

struct reader {
	const char *path;
	struct packet_visitor visitor;
	uint64_t position; /* In the file, of the packet at hand. */
	struct unpacker *unpacker;
};

static struct error *damage(const struct reader *reader, const char *what)
{
	if (!reader->position)
		return error_create("%s is not a Perfetto trace", reader->path);
	return error_create("%s is damaged at byte %" PRIu64 ": %s; `head -c %" PRIu64
			    "` keeps what comes before",
			    reader->path, reader->position, what, reader->position);
}

static bool is_batch(uint64_t field)
{
	return field == PACKET_ZSTD_BATCH || field == PACKET_DEFLATE_BATCH;
}

/* Returns false if the packet is malformed. */
static inline bool parse(struct proto_span rest, struct packet *packet)
{
	static const struct packet empty;
	*packet = empty;
	packet->whole = rest;
	/* Most packets are just these three. */
	packet->has_timestamp =
		proto_take(&rest, PACKET_TIMESTAMP, WIRE_VARINT, &packet->timestamp);
	proto_take(&rest, PACKET_SEQUENCE_ID, WIRE_VARINT, &packet->sequence_id);
	if (proto_take_message(&rest, PACKET_TRACK_EVENT, &packet->payload))
		packet->payload_field = PACKET_TRACK_EVENT;
	for (struct proto_field field; proto_read_field(&rest, &field);) {
		if (field.number == PACKET_TIMESTAMP) {
			packet->has_timestamp = true;
			packet->timestamp = field.value;
		} else if (field.number == PACKET_SEQUENCE_ID) {
			packet->sequence_id = field.value;
		} else if (field.number == PACKET_CLOCK_ID) {
			packet->clock_id = field.value;
		} else if (field.number == PACKET_SEQUENCE_FLAGS) {
			packet->sequence_flags = field.value;
		} else if (field.number == PACKET_INTERNED_DATA) {
			packet->interned = field.content;
		} else if (field.number == PACKET_RECORD) {
			packet->record = field.content;
		} else if (field.number != PACKET_DEFAULTS && !is_batch(packet->payload_field)) {
			packet->payload_field = field.number;
			packet->payload = field.content;
		}
	}
	return !rest.size;
}

bool packet_take(struct proto_span *rest, struct packet *packet_out)
{
	struct proto_span content;
	return proto_take_message(rest, TRACE_PACKET, &content) && parse(content, packet_out);
}

/* `after` is what follows the batch in the file, as far as that has been read. */
static struct error *visit_batch(const struct reader *reader, const struct packet *batch,
				 struct proto_span after)
{
	struct packet next;
	struct proto_span rest;
	bool has_next = packet_take(&after, &next) && is_batch(next.payload_field);
	if (!unpacker_unpack(reader->unpacker, batch, has_next ? &next : NULL, &rest))
		return damage(reader, "a batch is corrupt, or holds more than 64 MiB");

	const struct packet_visitor *visitor = &reader->visitor;
	struct packet ahead[FORESEEN_PACKETS];
	struct error *err = NULL;
	bool is_whole = true;
	for (size_t taken = 0, visited = 0; !err && (visited < taken || (is_whole && rest.size));) {
		if (taken - visited == FORESEEN_PACKETS || !is_whole || !rest.size) {
			err = visitor->visit(visitor->context,
					     &ahead[visited++ % FORESEEN_PACKETS]);
			continue;
		}
		struct packet *packet = &ahead[taken % FORESEEN_PACKETS];
		is_whole = packet_take(&rest, packet) && !is_batch(packet->payload_field);
		taken += is_whole;
		if (is_whole && visitor->foresee)
			visitor->foresee(visitor->context, packet);
	}
	return err || is_whole ? err
			       : damage(reader, "a batch holds something other than whole packets");
}

/* Visits the whole packets at the start of `rest`, and moves it past them. */
static struct error *visit_packets(struct reader *reader, struct proto_span *rest)
{
	while (rest->size) {
		/* A crash can leave zeros after the last packet. */
		if (!*rest->bytes && reader->position) {
			*rest = (struct proto_span){ rest->bytes + 1, rest->size - 1 };
			reader->position++;
			continue;
		}
		if (*rest->bytes != PACKET_TAG)
			return damage(reader, "no packet starts there");

		size_t size_before = rest->size;
		struct proto_field field;
		struct packet packet;
		if (!proto_read_field(rest, &field))
			return rest->size > MAX_PACKET_BYTES
				       ? damage(reader, "a packet is over 64 MiB")
				       : NULL;
		if (!parse(field.content, &packet))
			return damage(reader, "a packet is malformed");
		struct error *err =
			is_batch(packet.payload_field)
				? visit_batch(reader, &packet, *rest)
				: reader->visitor.visit(reader->visitor.context, &packet);
		if (err)
			return err;
		reader->position += size_before - rest->size;
	}
	return NULL;
}

struct error *packet_reader_visit(struct input *input, const struct packet_visitor *visitor,
				  uint64_t *cut_bytes_out)
{
	const char *path = input_name(input);
	struct reader reader = { path, *visitor, 0, unpacker_create() };
	byte_vector buffer = { 0 };
	struct error *err = NULL;
	while (!err) {
		size_t wanted =
			MIN(MAX(reader.position + buffer.count, FIRST_READ_BYTES), READ_BYTES);
		vector_reserve(&buffer, wanted);
		size_t got = input_read(input, buffer.items + buffer.count, wanted);
		if (!got && input_read_error(input))
			err = error_errno(input_read_error(input), "cannot read %s", path);
		if (!got)
			break;
		buffer.count += got;
		struct proto_span rest = { buffer.items, buffer.count };
		err = visit_packets(&reader, &rest);
		if (err)
			break;
		size_t used = buffer.count - rest.size;
		vector_erase(&buffer, 0, used);
	}
	*cut_bytes_out = buffer.count;
	unpacker_destroy(reader.unpacker);
	vector_deinit(&buffer);
	if (!err && !reader.position)
		return *cut_bytes_out ? damage(&reader, "") : error_create("%s is empty", path);
	return err;
}

uint64_t snapshot_time(struct proto_span snapshot, unsigned int clock_id)
{
	for (struct proto_field clock; proto_read_field(&snapshot, &clock);) {
		if (proto_find_number(clock.content, CLOCK_ID) == clock_id)
			return proto_find_number(clock.content, CLOCK_TIMESTAMP);
	}
	return 0;
}
