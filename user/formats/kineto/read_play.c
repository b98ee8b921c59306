/* Turns a loaded trace's records into events, in order of time. */
#include <math.h>

#include "formats/kineto/read_lanes.h"
#include "formats/kineto/read_state.h"

enum { REMEMBERED_LAUNCHES = 1 << 16 };

struct player {
	struct kineto_trace *trace;
	const struct sink *sink;
	struct lanes *lanes;
	const struct sorted_record *next_binding;
	VECTOR(struct flow_point) points; /* Of the record at hand. */
	VECTOR(struct foreign_flow) flows;
	foreign_arg_vector arguments;
	double *last_counts; /* By place. NAN before the first. */
	uint64_t last_unlinked_work;
	/* Work does not name its process, so it takes that of its launch. */
	struct launch {
		uint64_t work;
		int pid;
	} launches[REMEMBERED_LAUNCHES];
};

static const char *vendor_of(const char *name)
{
	static const char *const vendors[][2] = {
		{ "NVIDIA", "NVIDIA" }, { "Tesla", "NVIDIA" }, { "GeForce", "NVIDIA" },
		{ "Quadro", "NVIDIA" }, { "AMD", "AMD" },      { "Radeon", "AMD" },
		{ "Intel", "Intel" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++) {
		if (strstr(name, vendors[i][0]))
			return vendors[i][1];
	}
	return "";
}

static void play_start(struct player *player)
{
	struct kineto_trace *trace = player->trace;
	struct event start = kineto_trace_start(trace);
	sink_emit(player->sink, start);
	struct proto_span rest = { trace->facts.items, trace->facts.count };
	struct foreign_facts facts = { "kineto", packed_take_arguments(&rest, &trace->texts,
								       &player->arguments) };
	sink_emit(player->sink,
		  (struct event){ EVENT_FOREIGN_FACTS, start.time_ns, .foreign_facts = &facts });
	if (trace->loss)
		sink_emit(player->sink,
			  (struct event){ EVENT_WARNING, start.time_ns, .warning = trace->loss });
	for (int device = 0; device < MAX_DEVICES; device++) {
		const char *name = trace->device_names[device] ?: "";
		struct device_info info = { device, name, vendor_of(name), "", "" };
		if (*name || trace->places.uses_device[device])
			sink_emit(player->sink,
				  (struct event){ EVENT_DEVICE, start.time_ns, .device = &info });
	}
}

static void play_count(struct player *player, const struct record_head *head, uint64_t time_ns)
{
	double *last = &player->last_counts[head->place];
	if (head->kind == RECORD_LEVEL && head->value == *last)
		return;
	*last = head->kind == RECORD_CHANGE && !isnan(*last) ? *last + head->value : head->value;
	struct foreign_counter counter = { lanes_track_at(player->lanes, head->place, time_ns),
					   *last };
	sink_emit(player->sink,
		  (struct event){ EVENT_FOREIGN_COUNTER, time_ns, .foreign_counter = &counter });
}

static void gather_points(struct player *player, const struct record_head *head,
			  const struct sort_key *key)
{
	player->points.count = 0;
	vector_append(&player->points, head->flows, head->flow_count);
	while (player->next_binding && sort_key_compare(&player->next_binding->key, key) <= 0) {
		struct flow_point point;
		memcpy(&point, player->next_binding->bytes, sizeof(point));
		vector_push(&player->points, point);
		player->next_binding = sorter_next(player->trace->flows.bindings);
	}
}

/* The id that the record at hand shares with its work or its launch; or 0. */
static uint64_t linked_work(const struct player *player, const struct record_head *head)
{
	const struct flows *flows = &player->trace->flows;
	vector_for_each(point, &player->points) {
		if (flows_has_work(flows, point->key))
			return point->key;
	}
	return flows_has_work(flows, head->correlation) ? head->correlation : 0;
}

static void play_work(struct player *player, const struct record_head *head,
		      const struct foreign_slice *slice, uint64_t time_ns, uint64_t duration_ns)
{
	struct foreign_track *stream = &place_at(&player->trace->places, head->stream)->track;
	uint64_t id = linked_work(player, head) ?: ++player->last_unlinked_work;
	const struct launch *launch = &player->launches[id % REMEMBERED_LAUNCHES];
	if (launch->work == id)
		stream->pid = launch->pid;
	struct foreign_work work = { id,	  stream->pid,	   stream->device, stream->stream,
				     duration_ns, slice->category, slice->name,	   slice->args };
	sink_emit(player->sink,
		  (struct event){ EVENT_FOREIGN_WORK, time_ns, .foreign_work = &work });
}

static void link_slice(struct player *player, const struct record_head *head,
		       const struct foreign_track *track, struct foreign_slice *slice)
{
	const struct flows *flows = &player->trace->flows;
	if (track->kind != TRACK_OF_STREAM)
		slice->work = linked_work(player, head);
	if (slice->work)
		player->launches[slice->work % REMEMBERED_LAUNCHES] =
			(struct launch){ slice->work, track->pid };
	player->flows.count = 0;
	vector_for_each(point, &player->points) {
		if (point->key != slice->work && flows_has_both_ends(flows, point->key))
			vector_push(&player->flows,
				    (struct foreign_flow){
					    point->key,
					    flows->categories[point->key >> FLOW_ID_BITS],
					    point->is_last });
	}
	slice->flows = player->flows.items;
	slice->flow_count = player->flows.count;
}

static void play_record(struct player *player, const struct sorted_record *record, uint64_t time_ns)
{
	const struct kineto_trace *trace = player->trace;
	struct proto_span rest = { record->bytes, record->size };
	struct record_head head;
	packed_take_head(&rest, &head);
	if (head.kind >= RECORD_COUNT) {
		play_count(player, &head, time_ns);
		return;
	}
	struct foreign_slice slice = { .category = packed_take_text(&rest, &trace->texts) };
	slice.name = packed_take_text(&rest, &trace->texts);
	slice.args = packed_take_arguments(&rest, &trace->texts, &player->arguments);
	gather_points(player, &head, &record->key);
	if (head.kind == RECORD_WORK) {
		play_work(player, &head, &slice, time_ns, record->key.length);
		return;
	}
	uint32_t place = head.stream ?: place_at(&trace->places, head.place)->stream ?: head.place;
	link_slice(player, &head, &place_at(&trace->places, place)->track, &slice);
	bool is_instant = head.kind == RECORD_INSTANT;
	slice.track = is_instant ? lanes_track_at(player->lanes, place, time_ns)
				 : lanes_open_slice(player->lanes, place, time_ns,
						    time_ns + record->key.length);
	sink_emit(player->sink,
		  (struct event){ is_instant ? EVENT_FOREIGN_INSTANT : EVENT_FOREIGN_BEGIN, time_ns,
				  .foreign_slice = &slice });
}

static struct error *play(struct player *player)
{
	struct kineto_trace *trace = player->trace;
	uint64_t shift_ns = trace_shift_ns(trace);
	play_start(player);
	sorter_rewind(trace->records);
	sorter_rewind(trace->flows.bindings);
	player->next_binding = sorter_next(trace->flows.bindings);
	for (const struct sorted_record *record; (record = sorter_next(trace->records));) {
		uint64_t time_ns = record->key.time + shift_ns;
		lanes_advance(player->lanes, time_ns);
		play_record(player, record, time_ns);
		struct error *err = lanes_check_limits(player->lanes, time_ns);
		if (err)
			return err;
	}
	if (trace->spill.failure)
		return spill_file_failure(&trace->spill);
	lanes_advance(player->lanes, UINT64_MAX);
	sink_emit(player->sink, (struct event){ EVENT_END, trace->latest_ns + shift_ns });
	return NULL;
}

struct error *kineto_trace_play(struct kineto_trace *trace, const struct sink *sink)
{
	text_table_open(&trace->texts);
	if (trace->spill.failure)
		return spill_file_failure(&trace->spill);
	struct player *player = NEW(struct player);
	player->trace = trace;
	player->sink = sink;
	player->lanes = lanes_create(&trace->places, sink);
	player->last_unlinked_work = 1ULL << FLOW_ID_BITS;
	player->last_counts = must_calloc(trace->places.items.count + 1, sizeof(double));
	for (size_t i = 0; i <= trace->places.items.count; i++)
		player->last_counts[i] = NAN;

	struct error *err = play(player);
	lanes_destroy(player->lanes);
	vector_deinit(&player->points);
	vector_deinit(&player->flows);
	vector_deinit(&player->arguments);
	free(player->last_counts);
	free(player);
	return err;
}
