/* A replay's kernels: from its capture if that is in the trace, and else from its description. */
#include "event/graph.h"
#include "formats/perfetto/plain_events.h"
#include "formats/perfetto/reader_state.h"

/* Past either, all captures so far are forgotten. */
enum { MAX_CAPTURES = 1 << 12, MAX_CAPTURED_BYTES = 32 << 20 };
/* Far beyond the lists that one call can submit. */
enum { MAX_PARTS = 1 << 10 };

void read_graphs_forget(struct trace_reader *reader)
{
	hashmap_for_each(entry, &reader->captures)
		graph_release(entry->value);
	hashmap_deinit(&reader->captures);
	reader->captured_bytes = 0;
}

struct graph *read_captured_graph(struct trace_reader *reader, uint64_t capture)
{
	if (reader->captures.count > MAX_CAPTURES || reader->captured_bytes > MAX_CAPTURED_BYTES)
		read_graphs_forget(reader);
	struct graph *graph = hashmap_get(&reader->captures, capture);
	if (!graph) {
		graph = graph_create(capture, NULL);
		hashmap_put(&reader->captures, capture, graph);
	}
	return graph_retain(graph);
}

/* Of "scale (2), reduce (1)". What was cut off its end counts as kernels without a name. */
static void parse_description(struct graph *graph, const char *text)
{
	uint64_t left = graph->runs;
	for (const char *at = text; (at = strstr(at, " (")); at++) {
		char *end;
		uint64_t runs = strtoull(at + 2, &end, 10);
		if (!runs || runs > left || *end != ')' || (end[1] && strncmp(end, "), ", 3) != 0))
			continue;
		char *name = must_format("%.*s", (int)(at - text), text);
		if (!strcmp(name, "unknown")) {
			free(name);
		} else {
			vector_push(&graph->kernels,
				    (struct graph_kernel){
					    kernel_create(name, must_strdup(name), NAME_UNKNOWN),
					    runs });
			left -= runs;
		}
		if (!end[1])
			break;
		text = end + 3;
		at = text - 1;
	}
	if (left)
		vector_push(&graph->kernels, (struct graph_kernel){ NULL, left });
}

struct graph *read_replayed_graph(struct trace_reader *reader, uint64_t capture, uint64_t runs,
				  struct interned *description)
{
	struct graph *graph = hashmap_get(&reader->captures, capture);
	if (graph && !graph->unknown_because && graph->runs == runs)
		return graph_retain(graph);
	graph = description ? description->graph : NULL;
	if (graph && graph->capture == capture && graph->runs == runs)
		return graph_retain(graph);

	struct graph *made = graph_create(capture, NULL);
	made->runs = runs;
	parse_description(made, description ? description->text : "");
	if (description) {
		/* One that was cut, or has unnamed kernels early, would come out otherwise. */
		made->description = must_strdup(description->text);
		made->description_hash = hash_string(made->description, 0);
		reader->bytes += graph ? 0 : made->kernels.count * BYTES_PER_ITEM;
		graph_release(graph);
		description->graph = graph_retain(made);
	}
	return made;
}

void read_graph_parts(struct graph *graph, const struct graph *own, struct proto_span event)
{
	for (struct proto_field field;
	     graph->parts.count < MAX_PARTS && proto_read_field(&event, &field);) {
		uint64_t flow = 0;
		if (field.number == TRACK_EVENT_FLOW && field.type == WIRE_FIXED64)
			memcpy(&flow, field.content.bytes, sizeof(flow));
		uint64_t capture = flow ^ CAPTURE_FLOW_BIT;
		if (capture < flow && capture != graph->capture &&
		    !(own && capture == own->capture))
			vector_push(&graph->parts, graph_create(capture, NULL));
	}
}

void read_graph_parts_forget(struct graph *graph)
{
	vector_for_each(part, &graph->parts)
		graph_release(*part);
	vector_deinit(&graph->parts);
}
