/* Makes records of a trace's events, in the order of the file. */
#include <strings.h>

#include "formats/json/numbers.h"
#include "formats/kineto/read_state.h"

/* Kineto moves a stream's waits to a row of their own, by adding this to the tid. */
enum { SYNC_ROW_OFFSET = 1000000 };

enum side { SIDE_UNKNOWN, SIDE_HOST, SIDE_WORK, SIDE_STREAM };

static enum side side_of(struct json_text category)
{
#define ROW(text, side)                                                                            \
	{                                                                                          \
		text, sizeof(text) - 1, side                                                       \
	}
	static const struct {
		const char *text;
		size_t size;
		enum side side;
	} rows[] = {
		ROW("cpu_op", SIDE_HOST),	   ROW("operator", SIDE_HOST),
		ROW("python_function", SIDE_HOST), ROW("user_annotation", SIDE_HOST),
		ROW("cuda_runtime", SIDE_HOST),	   ROW("runtime", SIDE_HOST),
		ROW("cuda_driver", SIDE_HOST),	   ROW("cpu_instant_event", SIDE_HOST),
		ROW("kernel", SIDE_WORK),	   ROW("gpu_memcpy", SIDE_WORK),
		ROW("memcpy", SIDE_WORK),	   ROW("gpu_memset", SIDE_WORK),
		ROW("memset", SIDE_WORK),	   ROW("gpu_user_annotation", SIDE_STREAM),
		ROW("cuda_sync", SIDE_STREAM),
	};
#undef ROW
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (rows[i].size == category.size &&
		    !strncasecmp(rows[i].text, category.bytes, category.size))
			return rows[i].side;
	}
	return SIDE_UNKNOWN;
}

void loader_add_record(struct loader *loader, struct sort_key key, const struct record_head *head,
		       const byte_vector *body)
{
	loader->record.count = 0;
	packed_put_head(&loader->record, head);
	if (body)
		vector_append(&loader->record, body->items, body->count);
	sorter_add(loader->trace->records, key, loader->record.items, loader->record.count);
}

void loader_release_slice(struct loader *loader)
{
	if (loader->holds_slice)
		loader_add_record(loader, loader->held_key, &loader->held_head, &loader->body);
	loader->holds_slice = false;
}

/* The arguments are surer than pid and tid, which Kineto bends for the viewer's sake. Or 0. */
static uint32_t find_stream(struct places *places, const struct document_item *event,
			    uint32_t thread, enum side side)
{
	const struct place *place = place_at(places, thread);
	int64_t device, stream;
	if (!event_integer(event, "device", &device) || device < 0 || device >= MAX_DEVICES)
		device = place->owner->device;
	if (!event_integer(event, "stream", &stream)) {
		if (!place->has_stream_number)
			return 0;
		stream = (int64_t)place->track.stream;
		if (side == SIDE_STREAM && stream / SYNC_ROW_OFFSET == 1)
			stream -= SYNC_ROW_OFFSET;
	}
	if (device == NO_DEVICE)
		return 0;
	uint32_t found = places_stream(places, (int)device, stream < 0 ? EVERY_STREAM : stream);
	if (!place_at(places, thread)->stream)
		place_at(places, thread)->stream = found;
	return found;
}

static struct record_head make_head(struct loader *loader, const struct document_item *event,
				    enum record_kind kind)
{
	struct places *places = &loader->trace->places;
	struct record_head head = { kind, places_thread(places, event) };
	enum side side = side_of(event->fields[FIELD_CATEGORY].text);
	if (side == SIDE_HOST) {
		struct place *place = place_at(places, head.place);
		place->has_host_events = place->owner->has_host_events = true;
		places->host_pid = places->host_pid ?: place->owner->pid;
	} else if (side != SIDE_UNKNOWN) {
		head.stream = find_stream(places, event, head.place, side);
	}
	const struct json_value *correlation = event_argument(event, "correlation");
	if (correlation)
		head.correlation = flows_correlation_key(correlation);
	if (side == SIDE_WORK && head.stream && kind == RECORD_SLICE) {
		head.kind = RECORD_WORK;
		if (correlation)
			flows_note_work(&loader->trace->flows, head.correlation);
	} else if (side == SIDE_WORK && kind == RECORD_SLICE) {
		flaws_note(&loader->flaws, FLAW_NO_STREAM, event->position,
			   event->fields[FIELD_NAME].text);
	}
	return head;
}

static void put_names(struct loader *loader, const struct document_item *event)
{
	packed_put_name(&loader->body, &loader->trace->texts, event->fields[FIELD_CATEGORY].text);
	packed_put_name(&loader->body, &loader->trace->texts, event->fields[FIELD_NAME].text);
}

static void put_arguments(struct loader *loader, const struct document_item *event)
{
	vector_for_each(member, &event->members)
		packed_put_argument(&loader->body, &loader->trace->texts, member);
}

/* For one that the slice cannot express otherwise. */
static void put_field(struct loader *loader, const char *key, struct json_value value)
{
	if (value.kind != JSON_ABSENT)
		packed_put_argument(&loader->body, &loader->trace->texts,
				    &(struct json_member){ { key, strlen(key) }, value });
}

static void hold_slice(struct loader *loader, const struct document_item *event,
		       enum record_kind kind, int64_t time, int64_t duration)
{
	loader->holds_slice = true;
	loader->held_key = (struct sort_key){ time, duration, loader->order++ };
	loader->held_head = make_head(loader, event, kind);
	loader->body.count = 0;
	put_names(loader, event);
	put_arguments(loader, event);
	put_field(loader, "id", event->fields[FIELD_ID]);
	loader->trace->latest_ns = MAX(loader->trace->latest_ns, time + duration);
}

static void take_complete(struct loader *loader, const struct document_item *event, int64_t time)
{
	const struct json_value *written = &event->fields[FIELD_DURATION];
	int64_t duration;
	if (json_to_thousandths(written->text, &duration) && duration >= 0 &&
	    time + duration < 1LL << 62) {
		hold_slice(loader, event, RECORD_SLICE, time, duration);
		return;
	}
	flaws_note(&loader->flaws, FLAW_NO_DURATION, event->position,
		   event->fields[FIELD_NAME].text);
	hold_slice(loader, event, RECORD_INSTANT, time, 0);
	put_field(loader, "dur", *written);
}

/* Asynchronous events belong to no thread, so each category of a process gets a track. */
static uint32_t async_place(struct loader *loader, const struct document_item *event)
{
	struct json_text category = event->fields[FIELD_CATEGORY].text;
	AUTO_FREE char *name = must_format("%.*s", (int)category.size, category.bytes);
	return places_named(&loader->trace->places, event, TRACK_OF_NO_THREAD,
			    *name ? name : "async");
}

static void take_mark(struct loader *loader, const struct document_item *event, char phase,
		      int64_t time)
{
	const struct json_value *id = &event->fields[FIELD_ID];
	struct mark mark = { .is_end = phase == 'E' || phase == 'e', .position = event->position };
	if (phase == 'b' || phase == 'e') {
		mark.head = (struct record_head){ RECORD_SLICE, async_place(loader, event) };
		mark.pair = hash_bytes(id->text.bytes, id->text.size, mark.head.place);
	} else {
		mark.head = make_head(loader, event, RECORD_SLICE);
		mark.pair = mark.head.place;
	}
	loader->body.count = 0;
	vector_append(&loader->body, &mark, sizeof(mark));
	if (!mark.is_end) {
		put_names(loader, event);
		put_field(loader, "id", *id);
	}
	put_arguments(loader, event);
	sorter_add(loader->marks, (struct sort_key){ time, 0, loader->order++ }, loader->body.items,
		   loader->body.count);
}

/*
 * Kineto writes a flow event right after its slice, with the same time. That tells which it means
 * even if several begin then, and spares a further pass over the trace.
 */
static void take_flow(struct loader *loader, const struct document_item *event, char phase,
		      int64_t time)
{
	struct flows *flows = &loader->trace->flows;
	struct record_head *held = &loader->held_head;
	struct loose_flow flow = {
		.point = { flows_key(flows, event), phase == 'f' },
		.phase = phase,
		.binds_to_next =
			phase == 'f' && !json_text_is(event->fields[FIELD_BINDING].text, "e"),
		.place = places_thread(&loader->trace->places, event),
		.position = event->position,
	};
	bool follows_its_slice =
		loader->holds_slice && held->place == flow.place && loader->held_key.time == time &&
		held->flow_count < MAX_HEAD_FLOWS &&
		(!flow_is_launch(flow.point.key) || held->correlation == flow.point.key);
	if (event->members.count)
		flaws_note(&loader->flaws, FLAW_FLOW_ARGUMENTS, event->position,
			   event->members.items[0].key);
	bool has_id = event->fields[FIELD_ID].kind != JSON_ABSENT;
	if (has_id && !follows_its_slice)
		flows_add_loose(flows, time, &flow);
	else if (has_id && flows_note_bound(flows, &flow, held->kind))
		held->flows[held->flow_count++] = flow.point;
	else
		flaws_note(&loader->flaws, FLAW_UNBOUND_FLOW, event->position,
			   event->fields[FIELD_NAME].text);
}

static void take_timed(struct loader *loader, const struct document_item *event, char phase,
		       int64_t time)
{
	if (phase == 's' || phase == 't' || phase == 'f') {
		take_flow(loader, event, phase, time);
		return;
	}
	struct kineto_trace *trace = loader->trace;
	if (time < 0)
		flaws_note(&loader->flaws, FLAW_NEGATIVE_TIME, event->position,
			   event->fields[FIELD_TIME].text);
	trace->earliest_ns = MIN(trace->earliest_ns, time);
	trace->latest_ns = MAX(trace->latest_ns, time);
	loader_release_slice(loader);
	if (phase == 'X') {
		take_complete(loader, event, time);
	} else if (phase == 'C') {
		loader_take_counter(loader, event, time);
	} else if (strchr("BEbe", phase)) {
		take_mark(loader, event, phase, time);
	} else {
		hold_slice(loader, event, RECORD_INSTANT, time, 0);
		put_field(loader, "dur", event->fields[FIELD_DURATION]);
		if (phase == 'n')
			loader->held_head.place = async_place(loader, event);
		if (json_text_is(event->fields[FIELD_NAME].text, "[memory]"))
			loader_take_memory(loader, event, time);
	}
}

void loader_take_event(struct loader *loader, const struct document_item *event)
{
	struct json_text phase = event->fields[FIELD_PHASE].text;
	struct json_text name = event->fields[FIELD_NAME].text;
	int64_t time;
	if (!phase.size) {
		/* Many writers end the array with {}, to be rid of the last comma. */
		if (event->members.count || name.size || event->fields[FIELD_TIME].text.size)
			flaws_note(&loader->flaws, FLAW_NO_PHASE, event->position, name);
	} else if (phase.size > 1 || !strchr("XsfiMCBEbentIR", *phase.bytes)) {
		flaws_note(&loader->flaws, FLAW_UNKNOWN_PHASE, event->position, phase);
	} else if (*phase.bytes == 'M') {
		loader->known_events++;
		if (!places_take_metadata(&loader->trace->places, event))
			flaws_note(&loader->flaws, FLAW_UNKNOWN_METADATA, event->position, name);
	} else if (!json_to_thousandths(event->fields[FIELD_TIME].text, &time)) {
		flaws_note(&loader->flaws, FLAW_NO_TIME, event->position, name);
	} else {
		loader->known_events++;
		take_timed(loader, event, *phase.bytes, time);
	}
}
