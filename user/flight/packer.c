#include "event/graph.h"
#include "flight/packed_events.h"
#include "formats/perfetto/proto.h"

void packer_deinit(struct packer *packer)
{
	vector_deinit(&packer->bytes);
	for (int kind = 0; kind < SHARED_KINDS; kind++)
		hashmap_deinit(&packer->numbers[kind]);
	*packer = (struct packer){ 0 };
}

static void put(struct packer *packer, uint64_t number)
{
	byte_vector *out = &packer->bytes;
	vector_reserve(out, MAX_VARINT_BYTES);
	out->count = (size_t)(proto_put_varint(out->items + out->count, number) - out->items);
}

static void put_address(struct packer *packer, const void *address)
{
	vector_append(&packer->bytes, &address, sizeof(address));
}

static void put_text(struct packer *packer, const char *text)
{
	put(packer, text != NULL);
	if (text)
		vector_append(&packer->bytes, text, strlen(text) + 1);
}

/* 0 stands for NULL. Returns true for the next unused number, whose definition has to follow. */
static bool put_reference(struct packer *packer, enum shared_kind kind, const void *object,
			  uint64_t hash)
{
	struct hashmap *numbers = &packer->numbers[kind];
	uint64_t number = object ? hashmap_get_number(numbers, hash) : 0;
	bool is_new = object && !number;
	if (is_new) {
		number = numbers->count + 1;
		hashmap_put_number(numbers, hash, number);
		packer->definitions++;
	}
	put(packer, number);
	return is_new;
}

static void put_frame(struct packer *packer, const struct frame *frame)
{
	if (!put_reference(packer, SHARED_FRAME, frame, frame ? frame->hash : 0) || !frame)
		return;
	vector_append(&packer->bytes, frame, sizeof(*frame));
	put_text(packer, frame->function);
	put_text(packer, frame->file);
	const struct code_mapping *mapping = frame->mapping;
	if (!put_reference(packer, SHARED_MAPPING, mapping, mapping->hash))
		return;
	vector_append(&packer->bytes, mapping, sizeof(*mapping));
	put_text(packer, mapping->path);
}

static void put_stack(struct packer *packer, const struct stack *stack)
{
	if (!put_reference(packer, SHARED_STACK, stack, stack ? stack->hash : 0) || !stack)
		return;
	put_address(packer, stack->cut);
	put(packer, stack->depth);
	for (size_t i = 0; i < stack->depth; i++)
		put_frame(packer, stack->frames[i]);
}

static void put_kernel(struct packer *packer, const struct kernel *kernel)
{
	uint64_t hash = kernel ? kernel->hash + kernel->source : 0;
	if (!put_reference(packer, SHARED_KERNEL, kernel, hash) || !kernel)
		return;
	put(packer, kernel->source);
	put_text(packer, kernel->full_name);
	put_text(packer, kernel->short_name);
}

static uint64_t hash_graph(struct graph *graph, bool with_contents)
{
	uint64_t facts[] = { graph->capture, (uintptr_t)graph->unknown_because, 0, 0 };
	if (with_contents) {
		graph_describe(graph);
		facts[2] = graph->runs;
		facts[3] = graph->description_hash;
	}
	uint64_t hash = hash_bytes(facts, sizeof(facts), with_contents);
	vector_for_each(part, &graph->parts)
		hash = hash_bytes(&(*part)->capture, sizeof((*part)->capture), hash);
	return hash;
}

/* As it is now. One that is being captured changes with each launch, and needs only its number. */
static void put_graph(struct packer *packer, struct graph *graph, bool with_contents)
{
	uint64_t hash = graph ? hash_graph(graph, with_contents) : 0;
	if (!put_reference(packer, SHARED_GRAPH, graph, hash) || !graph)
		return;
	put(packer, graph->capture);
	put_address(packer, graph->unknown_because);
	put(packer, graph->parts.count);
	vector_for_each(part, &graph->parts)
		put(packer, (*part)->capture);
	put(packer, with_contents ? graph->kernels.count : 0);
	for (size_t i = 0; with_contents && i < graph->kernels.count; i++) {
		put_kernel(packer, graph->kernels.items[i].kernel);
		put(packer, graph->kernels.items[i].runs);
	}
}

static void put_args(struct packer *packer, const struct call_args *args)
{
	put(packer, args->known_numbers);
	put(packer, args->known_shapes);
	put(packer, args->known_texts);
	put(packer, args->direction << 1 | args->has_failed);
	put(packer, args->incomplete != NULL);
	if (args->incomplete)
		put_address(packer, args->incomplete);
	for (uint32_t left = args->known_numbers; left; left &= left - 1)
		put(packer, args->numbers[__builtin_ctz(left)]);
	for (uint32_t left = args->known_shapes; left; left &= left - 1) {
		for (int axis = 0; axis < 3; axis++)
			put(packer, args->shapes[__builtin_ctz(left)][axis]);
	}
	for (uint32_t left = args->known_texts; left; left &= left - 1)
		put_address(packer, args->texts[__builtin_ctz(left)]);
}

static void put_call(struct packer *packer, const struct call *call)
{
	bool has_rare_parts =
		call->timeline || call->label || call->replayed || call->captured_into;
	put(packer, (uint32_t)call->pid);
	put(packer, (uint32_t)call->tid);
	put(packer, call->category);
	put(packer, (call->has_kernel ? PACKED_HAS_KERNEL : 0) |
			    (call->is_sample ? PACKED_IS_SAMPLE : 0) |
			    (has_rare_parts ? PACKED_HAS_RARE_PARTS : 0));
	put_address(packer, call->function);
	put_address(packer, call->api);
	put_kernel(packer, call->kernel);
	put_stack(packer, call->stack);
	put_args(packer, &call->args);
	if (!has_rare_parts)
		return;
	put_address(packer, call->timeline);
	put_text(packer, call->label);
	put_graph(packer, call->replayed, true);
	put_graph(packer, call->captured_into, false);
}

static void put_labels(struct packer *packer, const struct labels *labels)
{
	for (int label = 0; labels && label < LABEL_KINDS; label++)
		put_text(packer, labels->texts[label]);
}

static void put_fields(struct packer *packer, const struct kernel_event *event)
{
	for (size_t i = 0; i < event->field_count; i++) {
		put_text(packer, event->fields[i].name);
		put_text(packer, event->fields[i].text);
		put(packer, event->fields[i].number);
		put(packer, event->fields[i].is_signed);
	}
}

static void put_sample(struct packer *packer, const struct cpu_sample *sample)
{
	put_stack(packer, sample->stack);
	put_stack(packer, sample->chain);
	for (size_t i = 0; i < sample->branch_count; i++) {
		const struct branch *branch = &sample->branches[i];
		vector_append(&packer->bytes, branch, offsetof(struct branch, more_fields));
		put_text(packer, branch->more_fields);
		put_frame(packer, branch->from_frame);
		put_frame(packer, branch->to_frame);
	}
}

/* What the layout does not cover. */
static void put_rest(struct packer *packer, const struct event *event)
{
	switch (event->kind) {
	case EVENT_THREAD:
	case EVENT_THREAD_END:
	case EVENT_TRACK:
	case EVENT_BYTES_TRACK:
	case EVENT_PROCESS:
		put_labels(packer, event->thread->labels);
		break;
	case EVENT_COUNTERS:
		for (size_t i = 0; i < event->counters->count; i++) {
			put(packer, event->counters->items[i].counter);
			vector_append(&packer->bytes, &event->counters->items[i].value,
				      sizeof(double));
		}
		break;
	case EVENT_KERNEL:
		put_fields(packer, event->kernel_event);
		break;
	case EVENT_DEVICE_WORK:
		put_kernel(packer, event->work->kernel);
		put_args(packer, &event->work->args);
		break;
	case EVENT_OFF_CPU:
		put_stack(packer, event->off_cpu->stack);
		break;
	case EVENT_CPU_SAMPLE:
		put_sample(packer, event->cpu_sample);
		break;
	default:
		break;
	}
}

static void put_by_layout(struct packer *packer, const struct event *event)
{
	struct event_layout layout = event_layout_of(event->kind);
	if (!layout.size)
		return;
	const char *subject = (const void *)event->thread;
	vector_append(&packer->bytes, subject, layout.size);
	for (size_t i = 0; i < layout.text_count; i++)
		put_text(packer, *(const char *const *)(const void *)(subject + layout.texts[i]));
	put_rest(packer, event);
}

void packer_add(struct packer *packer, const struct event *event)
{
	bool is_call = event->kind == EVENT_CALL_BEGIN || event->kind == EVENT_CALL_INSTANT;
	uint64_t time_ns = is_call ? event->call->start_ns : event->time_ns;
	bool is_back = time_ns < packer->time_ns;
	put(packer, event->kind << 1 | is_back);
	put(packer, is_back ? packer->time_ns - time_ns : time_ns - packer->time_ns);
	packer->time_ns = time_ns;
	if (is_call) {
		put_call(packer, event->call);
	} else if (event->kind == EVENT_CALL_END) {
		put(packer, (uint32_t)event->call_end->tid);
		put_args(packer, &event->call_end->args);
	} else {
		put_by_layout(packer, event);
	}
}
