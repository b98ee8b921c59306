#include "formats/perfetto/trace_reader.h"

#include <inttypes.h>

#include "formats/perfetto/foreign_schema.h"
#include "formats/perfetto/part_records.h"
#include "formats/perfetto/plain_events.h"
#include "formats/perfetto/reader_state.h"
#include "formats/perfetto/records.h"
#include "formats/perfetto/trace_writer.h"

enum {
	/* The format is among the first few packets. */
	MAX_HEAD_PACKETS = 64,
	/* Devices, threads and gaps may be written before the start, but not many. */
	MAX_EARLY_BYTES = 16 << 20,
};

struct reading {
	struct trace_reader reader;
	const char *path;
	uint64_t packets;
	uint64_t made_ns, made_epoch_ns; /* The first snapshot. */
	struct system_names system;
	bool is_own; /* It begins as only traces of gpuobs do. */
	bool promises_start, has_started, has_ended;
	byte_vector early; /* The packets that came before the start. */
	uint64_t start_ns, end_ns;
	struct read_sequence *sequence; /* That of the last packet, or NULL. */
};

struct read_sequence *reader_sequence(struct trace_reader *reader, uint64_t id)
{
	struct read_sequence *sequence = hashmap_get(&reader->sequences, id);
	if (!sequence) {
		sequence = NEW(struct read_sequence);
		sequence->id = id;
		hashmap_put(&reader->sequences, id, sequence);
		reader->bytes += BYTES_PER_ITEM;
	}
	return sequence;
}

static void destroy_sequence(struct trace_reader *reader, struct read_sequence *sequence)
{
	reader->foresight = (struct foresight){ 0 };
	reader->bytes -= BYTES_PER_ITEM + sequence->tables.bytes +
			 sequence->open.capacity * sizeof(struct open_call);
	read_foreign_end(reader, sequence);
	interned_tables_deinit(&sequence->tables);
	vector_deinit(&sequence->open);
	free(sequence);
}

static void end_track(struct reading *reading)
{
	struct trace_reader *reader = &reading->reader;
	struct read_sequence *sequence = hashmap_remove(&reader->sequences, reading->sequence->id);
	struct thread_info info = { sequence->pid, sequence->tid, "", "" };
	if (info.tid)
		reader_emit(reader,
			    (struct event){ EVENT_THREAD_END, reader->time_ns, .thread = &info });
	destroy_sequence(reader, sequence);
	reading->sequence = NULL;
}

static void read_losses(struct trace_reader *reader, struct proto_span stats)
{
	uint64_t lost[6] = { 0 };
	struct proto_field buffer;
	for (size_t i = 0; i < ARRAY_SIZE(lost) && proto_read_field(&stats, &buffer); i++)
		lost[i] = proto_find_number(buffer.content, BUFFER_PACKETS_LOST);
	struct losses losses = { lost[0], lost[1], lost[2], lost[3], lost[4], lost[5] };
	reader_emit(reader, (struct event){ EVENT_LOSSES, reader->latest_ns, .losses = &losses });
}

static const char *read_record(struct reading *reading, const struct packet *packet)
{
	struct proto_span rest = packet->record;
	struct proto_field record;
	if (!proto_read_field(&rest, &record))
		return "a record is malformed";
	reading->has_ended |= record.number == RECORD_OF_END;
	if (record.number == RECORD_OF_END)
		reading->end_ns = reading->reader.time_ns;
	else if (record.number == RECORD_OF_TRACK_END)
		end_track(reading);
	else if (record.number == RECORD_OF_FOREIGN_SEQUENCE)
		read_foreign_begin(&reading->reader, reading->sequence);
	else if (record.number == RECORD_OF_PART_BEGIN || record.number == RECORD_OF_PART_END)
		return read_part_record(&reading->reader, &record);
	else
		return read_host_record(&reading->reader, reading->sequence, packet, &record);
	return NULL;
}

static const char *read_payload(struct trace_reader *reader, struct read_sequence *sequence,
				const struct packet *packet)
{
	switch (packet->payload_field) {
	case PACKET_TRACK_EVENT:
		if (sequence->tid)
			return read_call(reader, sequence, packet->payload);
		if (sequence->id == PLAIN_SEQUENCE_ID)
			return read_plain_event(reader, packet->payload);
		/* The start of an interval off the CPU, whose end has a record. */
		sequence->left_ns = reader->time_ns;
		return NULL;
	case PACKET_GPU_STAGE:
		return read_device_work(reader, sequence, packet->payload);
	case PACKET_TASK_STATE:
		read_task_state(reader, sequence, packet->payload);
		return NULL;
	case PACKET_CLOCK_SNAPSHOT:
		sequence->clock_ns = snapshot_time(packet->payload, CLOCK_ID_OF_SEQUENCE);
		sequence->has_clock = true;
		return NULL;
	case PACKET_TRACK_DESCRIPTOR:
		return read_track(reader, packet);
	case PACKET_GPU_COUNTERS:
		return read_counters(reader, packet->payload);
	case PACKET_GPU_INFO:
		return read_device_list(reader, packet->payload);
	case PACKET_GPU_LOG:
		return read_device_error(reader, packet->payload);
	case PACKET_FTRACE_BUNDLE:
		return read_ftrace(reader, packet->payload);
	case PACKET_TRACE_STATS:
		read_losses(reader, packet->payload);
		return NULL;
	default:
		return NULL;
	}
}

static bool is_record_of(const struct packet *packet, enum record_kind kind)
{
	struct proto_field record;
	return packet->record.size && proto_find_field(packet->record, kind, &record);
}

/* Brings the sequence's definitions up to date. */
static const char *read_state(struct trace_reader *reader, struct read_sequence *sequence,
			      const struct packet *packet)
{
	reader->bytes -= sequence->tables.bytes;
	if (packet->sequence_flags & SEQUENCE_STATE_CLEARED)
		interned_tables_deinit(&sequence->tables);
	bool is_whole = interned_tables_add(&sequence->tables, packet->interned,
					    MAX_KEPT_BYTES - MIN(reader->bytes, MAX_KEPT_BYTES));
	reader->bytes += sequence->tables.bytes;
	return is_whole ? NULL : "its interned data is malformed";
}

static inline const char *read_event_packet(struct reading *reading, const struct packet *packet)
{
	struct trace_reader *reader = &reading->reader;
	if (!reading->sequence || reading->sequence->id != packet->sequence_id)
		reading->sequence = reader_sequence(reader, packet->sequence_id);
	struct read_sequence *sequence = reading->sequence;
	if (packet->has_timestamp) {
		reader->time_ns = sequence->has_clock &&!packet->clock_id
					  ? sequence->clock_ns += packet->timestamp
					  : packet->timestamp;
		if (reader->time_ns > MAX_READ_NS)
			return OUT_OF_RANGE;
	}
	if (reader->holding_devices.count && packet->payload_field != PACKET_GPU_COUNTERS)
		read_counters_settle(reader, is_record_of(packet, RECORD_OF_END));
	if (sequence->foreign &&
	    (packet->payload_field || !is_record_of(packet, RECORD_OF_TRACK_END)))
		return read_foreign(reader, sequence, packet);
	const char *problem = packet->sequence_flags || packet->interned.size
				      ? read_state(reader, sequence, packet)
				      : NULL;
	if (problem)
		return problem;
	return packet->record.size ? read_record(reading, packet)
				   : read_payload(reader, sequence, packet);
}

static struct error *read_checked(struct reading *reading, const struct packet *packet)
{
	const char *problem = read_event_packet(reading, packet);
	if (reading->reader.bytes > MAX_KEPT_BYTES || read_constants_are_full)
		return error_create("%s defines more names, stacks and threads than gpuobs keeps",
				    reading->path);
	return problem ? error_create("%s is damaged at packet %" PRIu64 ": %s", reading->path,
				      reading->packets, problem)
		       : NULL;
}

/* Without its record, which is then NULL, the start is when the file was made. */
static struct error *start(struct reading *reading, const struct packet *packet)
{
	PROTO_UNPACK(fields,
		     packet ? proto_find_content(packet->record, RECORD_OF_START)
			    : (struct proto_span){ 0 },
		     START_SAMPLE_HZ);
	AUTO_FREE char *host = read_text(fields[START_HOST].content);
	struct recording_start start = { host,
					 packet ? fields[START_EPOCH].value
						: reading->made_epoch_ns,
					 fields[START_FOLLOWS_OFF_CPU].value,
					 fields[START_TIMES_DEVICES].value,
					 fields[START_SAMPLE_HZ].value,
					 reading->system };
	struct trace_reader *reader = &reading->reader;
	reader->time_ns = MIN(packet ? packet->timestamp : reading->made_ns, MAX_READ_NS);
	reader->reading->lacks_start = !packet;
	reading->has_started = true;
	reading->start_ns = reader->time_ns;
	reader_emit(reader, (struct event){ EVENT_START, reader->time_ns, .start = &start });

	struct error *err = NULL;
	struct proto_span rest = { reading->early.items, reading->early.count };
	for (struct packet early; !err && packet_take(&rest, &early);)
		err = read_checked(reading, &early);
	vector_deinit(&reading->early);
	return err;
}

static const char *constant_of(const struct proto_field *field)
{
	AUTO_FREE char *text = read_text(field->content);
	return read_constant(text);
}

static void read_system(struct reading *reading, struct proto_span info)
{
	PROTO_UNPACK(names, proto_find_content(info, SYSTEM_UTSNAME), UTSNAME_MACHINE);
	if (names[UTSNAME_SYSNAME].number)
		reading->system = (struct system_names){ constant_of(&names[UTSNAME_SYSNAME]),
							 constant_of(&names[UTSNAME_VERSION]),
							 constant_of(&names[UTSNAME_RELEASE]),
							 constant_of(&names[UTSNAME_MACHINE]) };
}

static struct error *read_head(struct reading *reading, const struct packet *packet)
{
	uint64_t *format = &reading->reader.reading->format;
	reading->promises_start |= is_record_of(packet, RECORD_OF_HEAD);
	reading->is_own |= reading->promises_start || packet->sequence_id == NOTICE_SEQUENCE_ID;
	if (packet->payload_field == PACKET_CLOCK_SNAPSHOT && !reading->made_ns) {
		reading->made_ns = snapshot_time(packet->payload, CLOCK_ID_BOOTTIME);
		reading->made_epoch_ns = snapshot_time(packet->payload, CLOCK_ID_REALTIME);
		reading->reader.raw_lag_ns =
			(int64_t)(reading->made_ns -
				  snapshot_time(packet->payload, CLOCK_ID_MONOTONIC_RAW));
	}
	if (packet->payload_field == PACKET_SYSTEM_INFO)
		read_system(reading, packet->payload);
	struct proto_span attribute = proto_find_content(packet->payload, ATTRIBUTES_ATTRIBUTE);
	if (packet->payload_field == PACKET_TRACE_ATTRIBUTES &&
	    proto_span_is(proto_find_content(attribute, ATTRIBUTE_KEY), FORMAT_ATTRIBUTE))
		*format = proto_find_number(attribute, ATTRIBUTE_LONG);

	if (*format > FORMAT_VERSION)
		return error_create("%s has format %" PRIu64 ", which takes a newer gpuobs",
				    reading->path, *format);
	if (!*format && reading->packets > MAX_HEAD_PACKETS)
		return error_create("%s is not a trace that gpuobs recorded", reading->path);
	return *format && !reading->promises_start ? start(reading, NULL) : NULL;
}

static struct error *read_packet(void *context, const struct packet *packet)
{
	struct reading *reading = context;
	reading->packets++;
	if (reading->has_started)
		return read_checked(reading, packet);
	if (!reading->reader.reading->format)
		return read_head(reading, packet);
	if (is_record_of(packet, RECORD_OF_START))
		return start(reading, packet);
	proto_bytes(&reading->early, TRACE_PACKET, packet->whole.bytes, packet->whole.size);
	return reading->early.count > MAX_EARLY_BYTES ? start(reading, NULL) : NULL;
}

static void foresee(void *context, const struct packet *packet)
{
	read_ahead(&((struct reading *)context)->reader, packet);
}

/* What is wrong from here on leaves the events before it standing. */
static void finish(struct reading *reading, struct error *err)
{
	struct trace_reader *reader = &reading->reader;
	struct error *early_err = reading->has_started ? NULL : start(reading, NULL);
	if (early_err || err) {
		const char *message = (early_err ? early_err : err)->message;
		const char *constant = read_constant(message);
		reader->reading->damage = !strcmp(constant, message)
						  ? constant
						  : "a trace has more names than gpuobs keeps";
		reader->reading->cut_bytes = 0;
	}
	error_destroy(early_err);
	error_destroy(err);
	read_counters_settle(reader, true);
	reader->reading->lacks_end = reading->promises_start && !reading->has_ended;
	sink_emit(reader->sink,
		  (struct event){ EVENT_END, reading->has_ended
						     ? MAX(reading->end_ns, reading->start_ns)
						     : reader->latest_ns });
}

static void reader_deinit(struct trace_reader *reader)
{
	hashmap_for_each(entry, &reader->sequences)
		destroy_sequence(reader, entry->value);
	hashmap_deinit(&reader->sequences);
	hashmap_deinit(&reader->counter_after);
	hashmap_free_all(&reader->timelines);
	read_tracks_forget(reader);
	read_graphs_forget(reader);
	read_foreign_forget(reader);
	for (int device = 0; device < MAX_DEVICES; device++)
		free(reader->devices[device]);
	vector_deinit(&reader->holding_devices);
}

struct error *trace_reader_read_input(struct input *input, const struct sink *sink,
				      struct trace_reading *reading_out)
{
	const char *path = input_name(input);
	*reading_out = (struct trace_reading){ 0 };
	struct reading reading = {
		{ sink, reading_out,
		  .work_apis = { read_constant("opencl"), read_constant("cuda") } },
		path,
	};
	struct error *err = packet_reader_visit(
		input, &(struct packet_visitor){ read_packet, &reading, foresee },
		&reading_out->cut_bytes);
	if (reading_out->format == FORMAT_VERSION) {
		finish(&reading, err);
		err = NULL;
	} else if (!err) {
		err = error_create(reading_out->cut_bytes || reading.is_own
					   ? "%s is cut short before its first event"
					   : "%s is not a trace that gpuobs recorded",
				   path);
	}
	reader_deinit(&reading.reader);
	return err;
}

struct error *trace_reader_read(const char *path, const struct sink *sink,
				struct trace_reading *reading_out)
{
	*reading_out = (struct trace_reading){ 0 };
	struct input *input;
	struct error *err = input_open(path, &input);
	if (!err)
		err = trace_reader_read_input(input, sink, reading_out);
	input_close(input);
	return err;
}
