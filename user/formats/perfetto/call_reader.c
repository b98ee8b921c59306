#include "formats/perfetto/call_reader.h"

#include <inttypes.h>

#include "formats/perfetto/fields.h"
#include "formats/perfetto/interned_tables.h"
#include "formats/perfetto/packet_reader.h"
#include "formats/perfetto/trace_writer.h"

struct reader {
	const char *path;
	void (*visit)(void *context, const struct stack *stack, const char *name);
	void *context;
	struct call_reading *reading;
	struct hashmap sequences;
	uint64_t format; /* 0 until the trace has said. */
};

static struct interned_tables *tables_of(struct reader *reader, uint64_t sequence_id)
{
	struct interned_tables *tables = hashmap_get(&reader->sequences, sequence_id);
	if (!tables) {
		tables = NEW(struct interned_tables);
		hashmap_put(&reader->sequences, sequence_id, tables);
	}
	return tables;
}

static struct error *read_attributes(struct reader *reader, struct proto_span attributes)
{
	struct proto_field attribute, key;
	while (proto_read_field(&attributes, &attribute)) {
		if (proto_find_field(attribute.content, ATTRIBUTE_KEY, &key) &&
		    key.content.size == strlen(FORMAT_ATTRIBUTE) &&
		    !memcmp(key.content.bytes, FORMAT_ATTRIBUTE, key.content.size))
			reader->format = proto_find_number(attribute.content, ATTRIBUTE_LONG);
	}
	if (reader->format <= FORMAT_VERSION)
		return NULL;
	return error_create("%s has format %" PRIu64 ", which takes a newer gpuobs", reader->path,
			    reader->format);
}

/* Only what is on a thread's track has an interned category. */
static struct error *read_event(struct reader *reader, struct interned_tables *tables,
				struct proto_span event)
{
	if (!reader->format || !proto_find_number(event, TRACK_EVENT_CATEGORY_IID))
		return NULL;
	const char *category = interned_text(tables, INTERNED_CATEGORIES,
					     proto_find_number(event, TRACK_EVENT_CATEGORY_IID));
	for (int other = API_CATEGORY_COUNT; category && other < CATEGORY_COUNT; other++) {
		if (!strcmp(category, category_name(other)))
			return NULL;
	}
	const char *name = interned_text(tables, INTERNED_EVENT_NAMES,
					 proto_find_number(event, TRACK_EVENT_NAME_IID));
	uint64_t stack_id = proto_find_number(event, TRACK_EVENT_CALLSTACK_IID);
	const struct stack *stack = stack_id ? interned_stack(tables, stack_id) : NULL;
	if (!name || (stack_id && !stack))
		return error_create("%s is damaged: the %s of call %" PRIu64 " is not defined",
				    reader->path, name ? "stack" : "name",
				    reader->reading->calls + 1);
	reader->reading->calls++;
	reader->visit(reader->context, stack, name);
	return NULL;
}

static struct error *read_packet(void *context, struct proto_span packet)
{
	struct reader *reader = context;
	struct interned_tables *tables =
		tables_of(reader, proto_find_number(packet, PACKET_SEQUENCE_ID));
	if (proto_find_number(packet, PACKET_SEQUENCE_FLAGS) & SEQUENCE_STATE_CLEARED)
		interned_tables_deinit(tables);

	struct proto_field field, buffer;
	if (proto_find_field(packet, PACKET_INTERNED_DATA, &field) &&
	    !interned_tables_add(tables, field.content))
		return error_create("%s is damaged: its interned data is malformed", reader->path);
	if (proto_find_field(packet, PACKET_TRACK_EVENT, &field))
		return read_event(reader, tables, field.content);
	if (proto_find_field(packet, PACKET_TRACE_ATTRIBUTES, &field))
		return read_attributes(reader, field.content);
	if (proto_find_field(packet, PACKET_TRACE_STATS, &field) &&
	    proto_find_field(field.content, STATS_BUFFER, &buffer))
		reader->reading->lost_calls =
			proto_find_number(buffer.content, BUFFER_PACKETS_LOST);
	return NULL;
}

struct error *call_reader_visit(const char *path,
				void (*visit)(void *context, const struct stack *stack,
					      const char *name),
				void *context, struct call_reading *reading_out)
{
	*reading_out = (struct call_reading){ 0 };
	struct reader reader = { path, visit, context, reading_out };
	struct error *err =
		packet_reader_visit(path, read_packet, &reader, &reading_out->cut_bytes);
	hashmap_for_each(entry, &reader.sequences)
		interned_tables_deinit(entry->value);
	hashmap_free_all(&reader.sequences);
	if (err || reader.format)
		return err;
	return error_create(reading_out->cut_bytes ? "%s is cut short before its first event"
						   : "%s is not a trace that gpuobs recorded",
			    path);
}
