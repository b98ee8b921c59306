/* Makes records of counter events, and of what the allocator's events say of its totals. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "formats/json/numbers.h"
#include "formats/kineto/read_state.h"

static void add_count(struct loader *loader, enum record_kind kind, uint32_t place, int64_t time,
		      double value)
{
	struct record_head head = { kind, place, .value = value };
	loader_add_record(loader, (struct sort_key){ time, 0, loader->order++ }, &head, NULL);
}

static void append_word(byte_vector *name, struct json_text word)
{
	if (name->count && word.size)
		vector_push(name, ' ');
	vector_append(name, word.bytes, MIN(word.size, 1024));
}

void loader_take_counter(struct loader *loader, const struct document_item *event, int64_t time)
{
	struct json_text event_name = event->fields[FIELD_NAME].text;
	if (!event->members.count)
		flaws_note(&loader->flaws, FLAW_NO_COUNT, event->position, event_name);
	byte_vector *name = &loader->body;
	vector_for_each(member, &event->members) {
		double value;
		if (!json_to_real(member->value.text, &value) || !isfinite(value)) {
			flaws_note(&loader->flaws, FLAW_NO_COUNT, event->position, event_name);
			continue;
		}
		name->count = 0;
		append_word(name, event_name);
		append_word(name, event->fields[FIELD_ID].text);
		append_word(name, member->key);
		vector_push(name, '\0');
		add_count(
			loader, RECORD_COUNT,
			places_named(&loader->trace->places, event, TRACK_OF_COUNTER, name->items),
			time, value);
	}
}

/* The numbers of c10::DeviceType. */
enum { TYPE_CPU = 0, TYPE_CUDA = 1, TYPE_HIP = 6, TYPE_XPU = 12 };

static uint32_t memory_place(struct places *places, const struct document_item *event,
			     const char *what)
{
	int64_t type = -1, id = -1;
	bool has_type = event_integer(event, "Device Type", &type);
	bool has_id = event_integer(event, "Device Id", &id) && id >= 0 && id < MAX_DEVICES;
	bool is_gpu = has_id && (type == TYPE_CUDA || type == TYPE_HIP || type == TYPE_XPU);
	char name[128];
	if (is_gpu)
		snprintf(name, sizeof(name), "GPU %d memory %s", (int)id, what);
	else if (has_type && type == TYPE_CPU)
		snprintf(name, sizeof(name), "CPU memory %s", what);
	else
		snprintf(name, sizeof(name), "Device %" PRId64 " of type %" PRId64 " memory %s", id,
			 type, what);
	uint32_t number = places_named(places, event, TRACK_OF_COUNTER, name);
	struct foreign_track *track = &place_at(places, number)->track;
	track->counts_bytes = true;
	if (is_gpu) {
		track->device = (int)id;
		places->uses_device[id] = true;
	}
	return number;
}

void loader_take_memory(struct loader *loader, const struct document_item *event, int64_t time)
{
	struct places *places = &loader->trace->places;
	int64_t bytes;
	if (event_integer(event, "Total Allocated", &bytes) && bytes >= 0)
		add_count(loader, RECORD_LEVEL, memory_place(places, event, "allocated"), time,
			  (double)bytes);
	else if (event_integer(event, "Bytes", &bytes)) /* Before PyTorch 1.10, that is all. */
		add_count(loader, RECORD_CHANGE,
			  memory_place(places, event, "allocated since the start"), time,
			  (double)bytes);
	if (event_integer(event, "Total Reserved", &bytes) && bytes >= 0)
		add_count(loader, RECORD_LEVEL, memory_place(places, event, "reserved"), time,
			  (double)bytes);
}
