#include "tracking/graphs.h"

#include "event/graph.h"

static const char not_seen[] = "its capture was not seen";
static const char by_nodes[] = "it was built or changed node by node";
static const char list_not_seen[] = "its list was not seen being filled";

struct recording {
	struct graph *graph; /* NULL for a list that runs at once. */
	uint64_t loss_epoch;
};

static void destroy_recording(struct recording *recording)
{
	if (recording)
		graph_release(recording->graph);
	free(recording);
}

void graphs_deinit(struct graphs *graphs)
{
	hashmap_for_each(entry, &graphs->captures)
		destroy_recording(entry->value);
	hashmap_for_each(entry, &graphs->lists)
		destroy_recording(entry->value);
	hashmap_for_each(entry, &graphs->by_handle)
		graph_release(entry->value);
	hashmap_deinit(&graphs->captures);
	hashmap_deinit(&graphs->lists);
	hashmap_deinit(&graphs->events);
	hashmap_deinit(&graphs->by_handle);
}

static void forget_contents(const struct hashmap *recordings)
{
	hashmap_for_each(entry, recordings) {
		struct graph *graph = ((struct recording *)entry->value)->graph;
		if (graph && !graph->unknown_because)
			graph->unknown_because =
				"probes were paused for the overhead budget while it could change";
	}
}

void graphs_miss_calls(struct graphs *graphs, bool misses_calls)
{
	if (graphs->misses_calls || misses_calls) {
		forget_contents(&graphs->captures);
		forget_contents(&graphs->lists);
	}
	graphs->misses_calls = misses_calls;
}

static uint64_t stream_key(const struct call *call)
{
	uint64_t stream =
		args_have(&call->args, NUMBER_STREAM) ? call->args.numbers[NUMBER_STREAM] : 0;
	return stream == PER_THREAD_STREAM ? (uint64_t)call->tid << 32 | stream : stream;
}

/* Takes over the reference. */
static void start_recording(struct tracking *tracking, struct hashmap *table, uint64_t stream,
			    struct graph *graph)
{
	if (!stream || !tracking_has_room(tracking, table, stream)) {
		graph_release(graph);
		return;
	}
	struct recording *recording = NEW(struct recording);
	*recording = (struct recording){ graph, tracking->loss_epoch };
	destroy_recording(hashmap_put(table, stream, recording));
}

/* What was lost may have added to it, or emptied it. */
static struct graph *finish_recording(const struct tracking *tracking, struct recording *recording)
{
	if (recording->loss_epoch != tracking->loss_epoch)
		recording->graph->unknown_because = "records were lost since its capture began";
	return recording->graph;
}

/* Takes over the reference. NULL forgets the handle. */
static void set_graph(struct graphs *graphs, struct tracking *tracking, uint64_t handle,
		      struct graph *graph)
{
	if (graph && handle && tracking_has_room(tracking, &graphs->by_handle, handle)) {
		graph_release(hashmap_put(&graphs->by_handle, handle, graph));
		return;
	}
	graph_release(graph);
	graph_release(hashmap_remove(&graphs->by_handle, handle));
}

void graphs_begin(struct graphs *graphs, struct tracked_call *tracked)
{
	const struct row *row = tracked->probe->row;
	struct call *call = &tracked->call;
	if (row->category == CATEGORY_LAUNCH && row_has(row, FIELD_GRAPH)) {
		struct graph *graph = hashmap_get(&graphs->by_handle,
						  fields_handle(&tracked->fields, FIELD_GRAPH));
		call->replayed = graph ? graph_retain(graph) : graph_create(0, not_seen);
	}
	/* They come with the return. */
	if (row_replays_lists(row))
		call->replayed = graph_create(0, "it was written before its lists were read");
	bool is_on_list = row->flags & ROW_ON_LIST;
	const struct recording *recording = hashmap_get(&graphs->captures, stream_key(call));
	if (!recording && is_on_list)
		recording = hashmap_get(&graphs->lists, stream_key(call));
	/* A wait for a capturing stream fails, and does not go into the graph. */
	if (recording && row->category != CATEGORY_SYNC && row->effect != EFFECT_END_CAPTURE)
		call->captured_into = graph_retain(recording->graph);
	if (call->captured_into || row->flags & ROW_RECORDED)
		args_set(&call->args, NUMBER_CAPTURED, 1);
	if (is_on_list && !recording)
		args_set_text(&call->args, TEXT_CAVEAT,
			      "its list was not seen created, and may only have recorded it");
}

static struct graph *replay_list(struct graphs *graphs, struct tracking *tracking, uint64_t list)
{
	struct recording *recording = hashmap_get(&graphs->lists, list);
	if (recording && recording->graph)
		return graph_retain(finish_recording(tracking, recording));
	/* Only a list that records can be replayed. */
	struct graph *graph = graph_create(0, list_not_seen);
	start_recording(tracking, &graphs->lists, list, graph_retain(graph));
	return graph;
}

static struct graph *replay_lists(struct graphs *graphs, struct tracking *tracking,
				  const struct payload *lists)
{
	size_t count = payload_handle_count(lists);
	if (!count || lists->is_cut)
		return graph_create(0, "its lists could not be read");
	if (count == 1)
		return replay_list(graphs, tracking, payload_handle(lists, 0));
	struct graph *graph = graph_create(0, NULL);
	for (size_t i = 0; i < count; i++) {
		struct graph *part = replay_list(graphs, tracking, payload_handle(lists, i));
		vector_push(&graph->parts, part);
	}
	return graph;
}

static void end_capture(struct graphs *graphs, struct tracking *tracking, uint64_t stream,
			uint64_t handle)
{
	struct recording *recording = hashmap_get(&graphs->captures, stream);
	struct graph *graph =
		recording ? graph_retain(finish_recording(tracking, recording)) : NULL;
	VECTOR(uint64_t) joined = { 0 };
	hashmap_for_each(entry, &graphs->captures) {
		if (((struct recording *)entry->value)->graph == graph)
			vector_push(&joined, entry->key);
	}
	vector_for_each(key, &joined)
		destroy_recording(hashmap_remove(&graphs->captures, *key));
	vector_deinit(&joined);
	if (!graphs->captures.count)
		hashmap_deinit(&graphs->events);
	/* A program can ask for the graph during its capture, and add nodes to it. */
	const struct graph *edited = hashmap_get(&graphs->by_handle, handle);
	if (graph && edited && edited->unknown_because == by_nodes)
		graph->unknown_because = by_nodes;
	set_graph(graphs, tracking, handle, graph);
}

static void record_event(struct graphs *graphs, struct tracking *tracking,
			 const struct tracked_call *tracked)
{
	const struct recording *recording =
		hashmap_get(&graphs->captures, stream_key(&tracked->call));
	uint64_t event = fields_handle(&tracked->fields, FIELD_EVENT);
	/* With a flag, the event is one for the world outside the graph. */
	if (!recording || fields_handle(&tracked->fields, FIELD_QUERY))
		hashmap_remove(&graphs->events, event);
	else if (tracking_has_room(tracking, &graphs->events, event))
		hashmap_put_number(&graphs->events, event, recording->graph->capture);
}

static void join_capture(struct graphs *graphs, struct tracking *tracking,
			 const struct tracked_call *tracked)
{
	uint64_t stream = stream_key(&tracked->call);
	uint64_t capture =
		hashmap_get_number(&graphs->events, fields_handle(&tracked->fields, FIELD_EVENT));
	if (!capture || hashmap_get(&graphs->captures, stream))
		return;
	hashmap_for_each(entry, &graphs->captures) {
		struct graph *graph = ((struct recording *)entry->value)->graph;
		if (graph->capture == capture) {
			start_recording(tracking, &graphs->captures, stream, graph_retain(graph));
			return;
		}
	}
}

static void copy_graph(struct graphs *graphs, struct tracking *tracking, uint64_t original,
		       uint64_t copy)
{
	struct recording *list = hashmap_get(&graphs->lists, original);
	if (list && list->graph) {
		start_recording(tracking, &graphs->lists, copy,
				graph_retain(finish_recording(tracking, list)));
		return;
	}
	destroy_recording(hashmap_remove(&graphs->lists, copy));
	set_graph(graphs, tracking, copy, graph_retain(hashmap_get(&graphs->by_handle, original)));
}

static void change_list(struct graphs *graphs, struct tracking *tracking, enum effect effect,
			uint64_t list)
{
	const struct recording *known = hashmap_get(&graphs->lists, list);
	if (effect == EFFECT_CREATE_LIST || (effect == EFFECT_RESET_LIST && known && known->graph))
		start_recording(tracking, &graphs->lists, list,
				graph_create(++tracking->last_capture, NULL));
	else if (effect == EFFECT_CREATE_IMMEDIATE_LIST)
		start_recording(tracking, &graphs->lists, list, NULL);
	else if (effect == EFFECT_DESTROY_LIST)
		destroy_recording(hashmap_remove(&graphs->lists, list));
}

void graphs_end(struct graphs *graphs, struct tracking *tracking, struct tracked_call *tracked,
		struct call_outcome outcome)
{
	const struct row *row = tracked->probe->row;
	if (graphs->misses_calls &&
	    (row->effect == EFFECT_END_CAPTURE || row->effect == EFFECT_COPY_GRAPH))
		graphs_miss_calls(graphs, true);
	if (row_replays_lists(row)) {
		graph_release(tracked->call.replayed);
		tracked->call.replayed = replay_lists(graphs, tracking, &tracked->payload);
	}
	/* A capture that has gone wrong is ended too. */
	if (!row->effect || (outcome_has_failed(outcome) && row->effect != EFFECT_END_CAPTURE))
		return;

	uint64_t stream = stream_key(&tracked->call), made = outcome_object(outcome);
	uint64_t given = fields_handle(&tracked->fields, FIELD_GRAPH);
	switch (row->effect) {
	case EFFECT_BEGIN_CAPTURE:
		start_recording(tracking, &graphs->captures, stream,
				graph_create(++tracking->last_capture, given ? by_nodes : NULL));
		break;
	case EFFECT_END_CAPTURE:
		end_capture(graphs, tracking, stream, made);
		break;
	case EFFECT_RECORD_EVENT:
		record_event(graphs, tracking, tracked);
		break;
	case EFFECT_WAIT_EVENT:
		join_capture(graphs, tracking, tracked);
		break;
	case EFFECT_COPY_GRAPH:
		copy_graph(graphs, tracking, given,
			   made ? made : fields_handle(&tracked->fields, FIELD_OBJECT));
		break;
	case EFFECT_EDIT_GRAPH:
		if (hashmap_get(&graphs->lists, given))
			start_recording(tracking, &graphs->lists, given, graph_create(0, by_nodes));
		else
			set_graph(graphs, tracking, made ? made : given, graph_create(0, by_nodes));
		break;
	case EFFECT_DESTROY_GRAPH:
		set_graph(graphs, tracking, given, NULL);
		break;
	default:
		change_list(graphs, tracking, row->effect, made ? made : stream);
		break;
	}
}
