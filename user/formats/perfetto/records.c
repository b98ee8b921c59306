#include "formats/perfetto/records.h"

#include "formats/perfetto/plain_events.h"

struct open_record record_open(byte_vector *out, enum record_kind kind)
{
	size_t record = proto_begin(out, PACKET_RECORD);
	return (struct open_record){ record, proto_begin(out, kind) };
}

void record_close(byte_vector *out, struct open_record open)
{
	proto_end(out, open.content);
	proto_end(out, open.record);
}

size_t record_follow_payload(size_t *payload, enum record_kind kind, byte_vector *out)
{
	proto_end(out, *payload);
	struct open_record record = record_open(out, kind);
	*payload = record.record;
	return record.content;
}

void record_put_head(byte_vector *out)
{
	size_t packet = proto_begin(out, TRACE_PACKET);
	record_close(out, record_open(out, RECORD_OF_HEAD));
	proto_end(out, packet);
}

void record_put_track_end(uint32_t sequence_id, uint64_t time_ns, byte_vector *out)
{
	size_t packet = proto_begin(out, TRACE_PACKET);
	proto_number(out, PACKET_TIMESTAMP, time_ns);
	proto_number(out, PACKET_CLOCK_ID, CLOCK_ID_BOOTTIME);
	proto_number(out, PACKET_SEQUENCE_ID, sequence_id);
	record_close(out, record_open(out, RECORD_OF_TRACK_END));
	proto_end(out, packet);
}

void record_put_start(const struct recording_start *start, byte_vector *out)
{
	proto_string(out, START_HOST, start->host ? start->host : "");
	proto_number(out, START_EPOCH, start->epoch_ns);
	proto_number(out, START_FOLLOWS_OFF_CPU, start->follows_off_cpu);
	proto_number(out, START_TIMES_DEVICES, start->times_devices);
	proto_number(out, START_SAMPLE_HZ, start->cpu_sample_hz);
}

static void put_estimate(const struct estimate *estimate, byte_vector *out)
{
	proto_number(out, ESTIMATE_TID, estimate->tid);
	proto_double(out, ESTIMATE_UNSEEN_PER_SAMPLE, estimate->unseen_per_sample);
	proto_number(out, ESTIMATE_KEEPS_SAMPLES, estimate->keeps_samples);
}

static void put_cost(const struct thread_cost *cost, byte_vector *out)
{
	proto_number(out, COST_PID, cost->pid);
	proto_number(out, COST_TID, cost->tid);
	proto_number(out, COST_OVERHEAD, cost->overhead_ns);
	proto_number(out, COST_CALL_OVERHEAD, cost->call_overhead_ns);
	proto_number(out, COST_CALLS, cost->calls);
	for (int reason = 0; reason < OFF_CPU_REASONS; reason++) {
		if (cost->unlisted_off_cpu_ns[reason])
			proto_number(out, COST_FIRST_UNLISTED + reason,
				     cost->unlisted_off_cpu_ns[reason]);
	}
}

static void put_mapping(const struct process_mapping *listed, byte_vector *out)
{
	const struct code_mapping *mapping = listed->mapping;
	proto_number(out, MAPPED_PID, (int64_t)listed->pid);
	proto_number(out, MAPPED_TID, (int64_t)listed->tid);
	proto_number(out, MAPPED_START, mapping->start);
	proto_number(out, MAPPED_END, mapping->end);
	proto_number(out, MAPPED_OFFSET, mapping->file_offset);
	proto_string(out, MAPPED_PATH, mapping->path);
	proto_bytes(out, MAPPED_BUILD_ID, mapping->build_id, mapping->build_id_size);
	proto_string(out, MAPPED_FILE_IDENTITY, listed->file_identity);
	proto_string(out, MAPPED_PROTECTION, listed->protection);
}

void record_put_event(const struct event *event, byte_vector *out)
{
	enum record_kind kind = event->kind == EVENT_START	? RECORD_OF_START
				: event->kind == EVENT_END	? RECORD_OF_END
				: event->kind == EVENT_ESTIMATE ? RECORD_OF_ESTIMATE
				: event->kind == EVENT_MAPPING	? RECORD_OF_MAPPING
								: RECORD_OF_COST;
	struct open_packet open = packet_open_at(out, event->time_ns, PACKET_RECORD);
	size_t content = proto_begin(out, kind);
	if (kind == RECORD_OF_START)
		record_put_start(event->start, out);
	else if (kind == RECORD_OF_ESTIMATE)
		put_estimate(event->estimate, out);
	else if (kind == RECORD_OF_MAPPING)
		put_mapping(event->mapped, out);
	else if (kind == RECORD_OF_COST)
		put_cost(event->thread_cost, out);
	proto_end(out, content);
	packet_close(out, open);
}
