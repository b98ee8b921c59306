#include "event/graph.h"

#include <inttypes.h>

enum { MAX_DESCRIPTION_BYTES = 16 << 10 };

struct graph *graph_create(uint64_t capture, const char *unknown_because)
{
	struct graph *graph = NEW(struct graph);
	graph->references = 1;
	graph->capture = capture;
	graph->unknown_because = unknown_because;
	return graph;
}

struct graph *graph_retain(struct graph *graph)
{
	if (graph)
		graph->references++;
	return graph;
}

static void destroy(struct graph *graph)
{
	vector_for_each(entry, &graph->kernels)
		kernel_release(entry->kernel);
	vector_deinit(&graph->kernels);
	vector_deinit(&graph->parts);
	hashmap_deinit(&graph->index_after);
	free(graph->description);
	free(graph);
}

void graph_release(struct graph *graph)
{
	if (!graph || --graph->references)
		return;
	/* A part has none of its own. */
	vector_for_each(part, &graph->parts) {
		if (!--(*part)->references)
			destroy(*part);
	}
	destroy(graph);
}

static void add_kernel(struct graph *graph, struct graph_kernel added)
{
	uint64_t key = added.kernel ? added.kernel->hash : 0;
	uint64_t index_after = hashmap_get_number(&graph->index_after, key);
	if (index_after) {
		graph->kernels.items[index_after - 1].runs += added.runs;
	} else {
		kernel_retain(added.kernel);
		vector_push(&graph->kernels, added);
		hashmap_put_number(&graph->index_after, key, graph->kernels.count);
	}
	graph->runs += added.runs;
	free(graph->description);
	graph->description = NULL;
}

static void add_graph(struct graph *graph, const struct graph *added)
{
	if (added->unknown_because || added == graph) {
		graph->unknown_because = "it holds other work whose contents are not known";
		return;
	}
	vector_for_each(entry, &added->kernels)
		add_kernel(graph, *entry);
}

void graph_note_call(const struct call *call)
{
	if (call->replayed) {
		vector_for_each(part, &call->replayed->parts)
			add_graph(call->replayed, *part);
	}
	if (call->captured_into && call->replayed)
		add_graph(call->captured_into, call->replayed);
	else if (call->captured_into && call->has_kernel)
		add_kernel(call->captured_into, (struct graph_kernel){ call->kernel, 1 });
}

void graph_describe(struct graph *graph)
{
	if (graph->description)
		return;
	byte_vector text = { 0 };
	vector_for_each(entry, &graph->kernels) {
		if (text.count > MAX_DESCRIPTION_BYTES) {
			vector_append(&text, ", ...", strlen(", ..."));
			break;
		}
		AUTO_FREE char *part = must_format(
			"%s%s (%" PRIu64 ")", text.count ? ", " : "",
			entry->kernel ? entry->kernel->short_name : "unknown", entry->runs);
		vector_append(&text, part, strlen(part));
	}
	vector_push(&text, '\0');
	graph->description = text.items;
	graph->description_hash = hash_string(text.items, 0);
}
