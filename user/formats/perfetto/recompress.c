#include "formats/perfetto/recompress.h"

#include "formats/perfetto/fields.h"
#include "formats/perfetto/packet_reader.h"

struct copy {
	struct batch_writer batches;
	uint64_t start_ns;
	uint64_t packet_count;
	bool notice_done;
};

static struct error *flush(struct copy *copy)
{
	struct error *err =
		copy->notice_done ? NULL : batch_writer_put_notice(&copy->batches, copy->start_ns);
	copy->notice_done = true;
	return err ? err : batch_writer_flush(&copy->batches);
}

static struct error *copy_packet(void *context, const struct packet *packet)
{
	struct copy *copy = context;
	if (packet->sequence_id == NOTICE_SEQUENCE_ID)
		return NULL;
	if (!copy->start_ns && packet->payload_field == PACKET_CLOCK_SNAPSHOT)
		copy->start_ns = snapshot_time(packet->payload, CLOCK_ID_BOOTTIME);
	copy->packet_count++;
	proto_bytes(&copy->batches.packets, TRACE_PACKET, packet->whole.bytes, packet->whole.size);
	return copy->batches.packets.count >= BATCH_BYTES ? flush(copy) : NULL;
}

struct error *recompress_trace(struct input *input, struct output_file *output,
			       enum compression compression, uint64_t *cut_bytes_out)
{
	struct copy copy = { 0 };
	batch_writer_init(&copy.batches, output, compression, UINT64_MAX);
	struct error *err = packet_reader_visit(
		input, &(struct packet_visitor){ copy_packet, &copy }, cut_bytes_out);
	if (!err && !copy.packet_count)
		err = error_create("%s is cut short before its first event", input_name(input));
	if (!err)
		err = flush(&copy);
	batch_writer_deinit(&copy.batches);
	return err;
}
