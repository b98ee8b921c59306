#include "formats/kineto/read_flows.h"

#include <inttypes.h>

#include "base/units.h"
#include "formats/kineto/read_places.h"
#include "formats/perfetto/read_texts.h"

enum { SORTER_MEMORY = 8 << 20, MAX_PAGES = 1 << 19, MAX_WAITING = 16, SEARCHED_SLICES = 8 };

#define HASHED_ID ((uint64_t)1 << (FLOW_ID_BITS - 1))

static void key_set_add(struct key_set *set, uint64_t key)
{
	set->is_full |= set->pages.count == MAX_PAGES;
	if (!set->is_full)
		hashmap_put_number(&set->pages, key / 64,
				   hashmap_get_number(&set->pages, key / 64) | 1ULL << key % 64);
}

static bool key_set_has(const struct key_set *set, uint64_t key)
{
	return set->is_full || hashmap_get_number(&set->pages, key / 64) >> key % 64 & 1;
}

void flows_init(struct flows *flows, struct spill_file *file)
{
	flows->categories[0] = "ac2g";
	flows->categories[FLOW_KINDS - 1] = "flow";
	flows->loose = sorter_create(file, SORTER_MEMORY);
	flows->bindings = sorter_create(file, SORTER_MEMORY);
}

void flows_deinit(struct flows *flows)
{
	hashmap_deinit(&flows->kind_numbers);
	hashmap_deinit(&flows->starts.pages);
	hashmap_deinit(&flows->ends.pages);
	hashmap_deinit(&flows->works.pages);
	sorter_destroy(flows->loose);
	sorter_destroy(flows->bindings);
}

static uint64_t hashed_id(struct json_text id, uint64_t seed)
{
	return HASHED_ID | hash_bytes(id.bytes, id.size, seed) % HASHED_ID;
}

uint64_t flows_correlation_key(const struct json_value *correlation)
{
	int64_t id;
	if (value_to_integer(correlation, &id) && (uint64_t)id < HASHED_ID)
		return id ? (uint64_t)id : HASHED_ID;
	return hashed_id(correlation->text, 0);
}

static bool is_launch_kind(struct json_text category, struct json_text name)
{
	return json_text_is(category, "ac2g") || json_text_is(category, "async_cpu_to_gpu") ||
	       json_text_is(category, "async_gpu") ||
	       (json_text_is(category, "async") && json_text_is(name, "launch"));
}

uint64_t flows_key(struct flows *flows, const struct document_item *event)
{
	const struct json_value *id = &event->fields[FIELD_ID];
	struct json_text category = event->fields[FIELD_CATEGORY].text;
	struct json_text name = event->fields[FIELD_NAME].text;
	if (is_launch_kind(category, name))
		return flows_correlation_key(id);

	uint64_t hash =
		hash_bytes(name.bytes, name.size, hash_bytes(category.bytes, category.size, 0));
	uint64_t kind = hashmap_get_number(&flows->kind_numbers, hash);
	if (!kind && flows->kind_numbers.count == FLOW_KINDS - 2)
		return (FLOW_KINDS - 1ULL) << FLOW_ID_BITS | hashed_id(id->text, hash);
	if (!kind) {
		kind = flows->kind_numbers.count + 1;
		hashmap_put_number(&flows->kind_numbers, hash, kind);
		AUTO_FREE char *text =
			read_text((struct proto_span){ category.bytes, category.size });
		flows->categories[kind] = read_constant(text);
	}
	return kind << FLOW_ID_BITS | flows_correlation_key(id);
}

void flows_note_work(struct flows *flows, uint64_t key)
{
	key_set_add(&flows->works, key);
}

bool flows_note_bound(struct flows *flows, const struct loose_flow *flow, enum record_kind kind)
{
	uint64_t key = flow->point.key;
	if (kind == RECORD_WORK) {
		if (flow_is_launch(key))
			flows_note_work(flows, key);
		return flow_is_launch(key);
	}
	if (flow->phase != 'f')
		key_set_add(&flows->starts, key);
	if (flow->phase != 's')
		key_set_add(&flows->ends, key);
	return true;
}

bool flows_has_work(const struct flows *flows, uint64_t key)
{
	return key && flow_is_launch(key) && key_set_has(&flows->works, key);
}

bool flows_has_both_ends(const struct flows *flows, uint64_t key)
{
	return key_set_has(&flows->starts, key) && key_set_has(&flows->ends, key);
}

/* Kineto gives half a launch flow to every call that launches nothing, so those do not count. */
void flows_warn_of_halves(const struct flows *flows, struct input *input)
{
	const struct key_set *sets[] = { &flows->starts, &flows->ends };
	uint64_t count = 0, first = UINT64_MAX;
	for (size_t i = 0; i < 2 && !flows->starts.is_full && !flows->ends.is_full; i++) {
		struct hashmap pages = sets[i]->pages;
		hashmap_for_each(page, &pages) {
			uint64_t lone =
				page->number & ~hashmap_get_number(&sets[!i]->pages, page->key);
			if (!lone || flow_is_launch(page->key * 64))
				continue;
			count += __builtin_popcountll(lone);
			first = MIN(first, page->key * 64 + __builtin_ctzll(lone));
		}
	}
	if (!count)
		return;
	AUTO_FREE char *id = first & HASHED_ID
				     ? must_strdup("")
				     : must_format(" with id %" PRIu64, first % HASHED_ID);
	input_warn(input, "skipped %s flow%s with only one end, such as one of \"%.60s\"%s",
		   units_count(count).text, plural(count), flows->categories[first >> FLOW_ID_BITS],
		   id);
}

void flows_add_loose(struct flows *flows, int64_t time, const struct loose_flow *flow)
{
	sorter_add(flows->loose, (struct sort_key){ time, 0, flows->loose_count++ }, flow,
		   sizeof(*flow));
}

struct candidate {
	struct sort_key key;
	uint64_t correlation;
	enum record_kind kind;
};

/* What is open on a place, by its start. Some that have ended may lie under others. */
struct open_slices {
	VECTOR(struct candidate) slices;
	VECTOR(struct loose_flow) waiting; /* For the next slice. */
};

struct binder {
	struct flows *flows;
	struct flaws *flaws;
	struct open_slices *places;
};

static void bind(struct binder *binder, const struct loose_flow *flow,
		 const struct candidate *slice)
{
	if (slice && flows_note_bound(binder->flows, flow, slice->kind))
		sorter_add(binder->flows->bindings, slice->key, &flow->point, sizeof(flow->point));
	else
		flaws_note(binder->flaws, FLAW_UNBOUND_FLOW, flow->position,
			   (struct json_text){ 0 });
}

static bool has_ended(const struct candidate *slice, int64_t time)
{
	return slice->key.time + (int64_t)slice->key.length < time;
}

static void drop_ended(struct open_slices *open, int64_t time)
{
	while (open->slices.count && has_ended(&open->slices.items[open->slices.count - 1], time))
		open->slices.count--;
	if (!open->slices.count || open->slices.count < open->slices.capacity)
		return;
	size_t kept = 0;
	vector_for_each(slice, &open->slices) {
		if (!has_ended(slice, time))
			open->slices.items[kept++] = *slice;
	}
	open->slices.count = kept;
	vector_reserve(&open->slices, kept + 1);
}

static void open_slice(struct binder *binder, const struct sorted_record *record)
{
	struct record_head head;
	packed_take_head(&(struct proto_span){ record->bytes, record->size }, &head);
	if (head.kind >= RECORD_COUNT)
		return;
	struct open_slices *open = &binder->places[head.place];
	struct candidate slice = { record->key, head.correlation, head.kind };
	drop_ended(open, record->key.time);
	vector_push(&open->slices, slice);
	vector_for_each(flow, &open->waiting)
		bind(binder, flow, &slice);
	open->waiting.count = 0;
}

/* The innermost slice, unless one close to it suits the flow better. */
static const struct candidate *choose(const struct open_slices *open, uint64_t key, int64_t time)
{
	const struct candidate *chosen = NULL;
	for (size_t i = 1; i <= MIN(open->slices.count, SEARCHED_SLICES); i++) {
		const struct candidate *slice = &open->slices.items[open->slices.count - i];
		if (has_ended(slice, time))
			continue;
		if (slice->correlation == key)
			return slice;
		if (!chosen || (chosen->kind == RECORD_INSTANT && slice->kind != RECORD_INSTANT))
			chosen = slice;
	}
	return chosen;
}

static void place_flow(struct binder *binder, const struct sorted_record *record)
{
	struct loose_flow flow;
	memcpy(&flow, record->bytes, sizeof(flow));
	struct open_slices *open = &binder->places[flow.place];
	int64_t time = record->key.time;
	drop_ended(open, time);
	const struct candidate *slice = choose(open, flow.point.key, time);
	if (!flow.binds_to_next ||
	    (slice && (slice->key.time == time || slice->correlation == flow.point.key)))
		bind(binder, &flow, slice);
	else if (open->waiting.count < MAX_WAITING)
		vector_push(&open->waiting, flow);
	else
		bind(binder, &flow, NULL);
}

void flows_bind_loose(struct flows *flows, struct sorter *records, size_t place_count,
		      struct flaws *flaws)
{
	if (!flows->loose_count)
		return;
	struct binder binder = { flows, flaws,
				 must_calloc(place_count + 1, sizeof(struct open_slices)) };
	sorter_rewind(records);
	sorter_rewind(flows->loose);
	const struct sorted_record *record = sorter_next(records),
				   *flow = sorter_next(flows->loose);
	while (record || flow) {
		if (record && (!flow || record->key.time <= flow->key.time)) {
			open_slice(&binder, record);
			record = sorter_next(records);
		} else {
			place_flow(&binder, flow);
			flow = sorter_next(flows->loose);
		}
	}
	for (struct open_slices *open = binder.places; open <= binder.places + place_count;
	     open++) {
		vector_for_each(waiting, &open->waiting)
			bind(&binder, waiting, NULL);
		vector_deinit(&open->slices);
		vector_deinit(&open->waiting);
	}
	free(binder.places);
	sorter_destroy(flows->loose);
	flows->loose = NULL;
}
