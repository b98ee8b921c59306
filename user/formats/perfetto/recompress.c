#include "formats/perfetto/recompress.h"

#include "formats/perfetto/fields.h"
#include "formats/perfetto/packet_reader.h"

struct copy {
	struct batch_writer batches;
	uint64_t start_ns;
	uint64_t packet_count;
	bool notice_done;
};

/* The first BOOTTIME that the packet mentions, or 0. */
static uint64_t boot_time_of(struct proto_span packet)
{
	struct proto_field field, clock, id;
	if (!proto_find_field(packet, PACKET_CLOCK_SNAPSHOT, &field))
		return 0;
	for (struct proto_span clocks = field.content; proto_read_field(&clocks, &clock);) {
		if (proto_find_field(clock.content, CLOCK_ID, &id) &&
		    id.value == CLOCK_ID_BOOTTIME &&
		    proto_find_field(clock.content, CLOCK_TIMESTAMP, &field))
			return field.value;
	}
	return 0;
}

static struct error *flush(struct copy *copy)
{
	struct error *err =
		copy->notice_done ? NULL : batch_writer_put_notice(&copy->batches, copy->start_ns);
	copy->notice_done = true;
	return err ? err : batch_writer_flush(&copy->batches);
}

static struct error *copy_packet(void *context, struct proto_span packet)
{
	struct copy *copy = context;
	if (proto_find_number(packet, PACKET_SEQUENCE_ID) == NOTICE_SEQUENCE_ID)
		return NULL;
	if (!copy->start_ns)
		copy->start_ns = boot_time_of(packet);
	copy->packet_count++;
	proto_bytes(&copy->batches.packets, TRACE_PACKET, packet.bytes, packet.size);
	return copy->batches.packets.count >= BATCH_BYTES ? flush(copy) : NULL;
}

struct error *recompress_trace(const char *input_path, struct output_file *output,
			       enum compression compression, uint64_t *cut_bytes_out)
{
	struct copy copy = { 0 };
	batch_writer_init(&copy.batches, output, compression, UINT64_MAX);
	struct error *err = packet_reader_visit(input_path, copy_packet, &copy, cut_bytes_out);
	if (!err && !copy.packet_count)
		err = error_create("%s is cut short before its first event", input_path);
	if (!err)
		err = flush(&copy);
	batch_writer_deinit(&copy.batches);
	return err;
}
