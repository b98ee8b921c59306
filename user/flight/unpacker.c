/* Each function here reads what the one of its name in packer.c has written. */
#include "event/graph.h"
#include "flight/packed_events.h"

/* What an event other than a call points to. */
union subject {
	struct thread_info thread;
	struct track_bytes bytes;
	struct gap gap;
	struct losses losses;
	struct estimate estimate;
	struct device_info device;
	struct counter_values counters;
	struct process_counter process_counter;
	struct device_level level;
	struct device_error device_error;
	struct work_period work_period;
	struct job_span job;
	struct kernel_event kernel_event;
	struct device_work work;
	struct off_cpu off_cpu;
	struct cpu_sample cpu_sample;
	struct thread_cost thread_cost;
	struct recording_start start;
};

void unpacker_deinit(struct unpacker *unpacker)
{
	for (int kind = 0; kind < SHARED_KINDS; kind++) {
		vector_for_each(object, &unpacker->shared[kind]) {
			if (kind == SHARED_KERNEL)
				kernel_release(*object);
			else if (kind == SHARED_GRAPH)
				graph_release(*object);
			else
				free(*object);
		}
		vector_deinit(&unpacker->shared[kind]);
	}
	text_vector_deinit(&unpacker->texts);
}

static uint64_t take(struct unpacker *unpacker)
{
	return cursor_leb128(&unpacker->cursor, false);
}

static void take_bytes(struct unpacker *unpacker, void *bytes_out, size_t size)
{
	struct cursor part = cursor_take(&unpacker->cursor, size);
	if (part.failed)
		abort();
	memcpy(bytes_out, part.at, size);
}

static const void *take_address(struct unpacker *unpacker)
{
	const void *address;
	take_bytes(unpacker, &address, sizeof(address));
	return address;
}

/* It lasts as long as the cursor's bytes. */
static const char *take_text(struct unpacker *unpacker)
{
	return take(unpacker) ? cursor_string(&unpacker->cursor) : NULL;
}

static const char *take_lasting_text(struct unpacker *unpacker)
{
	const char *text = take_text(unpacker);
	return text ? vector_push(&unpacker->texts, must_strdup(text)) : NULL;
}

/* Returns true if a definition follows, which the caller adds to `shared`. */
static bool take_reference(struct unpacker *unpacker, enum shared_kind kind, void **known_out)
{
	uint64_t number = take(unpacker);
	bool is_new = number > unpacker->shared[kind].count;
	*known_out = number && !is_new ? unpacker->shared[kind].items[number - 1] : NULL;
	return is_new;
}

static const struct code_mapping *take_mapping(struct unpacker *unpacker)
{
	void *known;
	if (!take_reference(unpacker, SHARED_MAPPING, &known))
		return known;
	struct code_mapping *mapping = NEW(struct code_mapping);
	take_bytes(unpacker, mapping, sizeof(*mapping));
	mapping->path = take_lasting_text(unpacker);
	return vector_push(&unpacker->shared[SHARED_MAPPING], mapping);
}

static const struct frame *take_frame(struct unpacker *unpacker)
{
	void *known;
	if (!take_reference(unpacker, SHARED_FRAME, &known))
		return known;
	struct frame *frame = NEW(struct frame);
	take_bytes(unpacker, frame, sizeof(*frame));
	frame->function = take_lasting_text(unpacker);
	frame->file = take_lasting_text(unpacker);
	frame->mapping = take_mapping(unpacker);
	return vector_push(&unpacker->shared[SHARED_FRAME], frame);
}

static const struct stack *take_stack(struct unpacker *unpacker)
{
	void *known;
	if (!take_reference(unpacker, SHARED_STACK, &known))
		return known;
	const char *cut = take_address(unpacker);
	size_t depth = take(unpacker);
	AUTO_FREE const struct frame **frames = must_calloc(depth + 1, sizeof(void *));
	for (size_t i = 0; i < depth; i++)
		frames[i] = take_frame(unpacker);
	return vector_push(&unpacker->shared[SHARED_STACK], stack_create(frames, depth, cut));
}

static struct kernel *take_kernel(struct unpacker *unpacker)
{
	void *known;
	if (!take_reference(unpacker, SHARED_KERNEL, &known))
		return known;
	enum name_source source = take(unpacker);
	char *full_name = must_strdup(take_text(unpacker));
	char *short_name = must_strdup(take_text(unpacker));
	return vector_push(&unpacker->shared[SHARED_KERNEL],
			   kernel_create(full_name, short_name, source));
}

static struct graph *take_graph(struct unpacker *unpacker)
{
	void *known;
	if (!take_reference(unpacker, SHARED_GRAPH, &known))
		return known;
	uint64_t capture = take(unpacker);
	struct graph *graph = graph_create(capture, take_address(unpacker));
	for (uint64_t left = take(unpacker); left; left--)
		vector_push(&graph->parts, graph_create(take(unpacker), NULL));
	for (uint64_t left = take(unpacker); left; left--) {
		struct graph_kernel entry = { kernel_retain(take_kernel(unpacker)) };
		entry.runs = take(unpacker);
		graph->runs += entry.runs;
		vector_push(&graph->kernels, entry);
	}
	return vector_push(&unpacker->shared[SHARED_GRAPH], graph);
}

static void take_args(struct unpacker *unpacker, struct call_args *args)
{
	args->known_numbers = take(unpacker);
	args->known_shapes = take(unpacker);
	args->known_texts = take(unpacker);
	uint64_t direction_and_failure = take(unpacker);
	args->direction = direction_and_failure >> 1;
	args->has_failed = direction_and_failure & 1;
	args->incomplete = take(unpacker) ? take_address(unpacker) : NULL;
	for (uint32_t left = args->known_numbers; left; left &= left - 1)
		args->numbers[__builtin_ctz(left)] = take(unpacker);
	for (uint32_t left = args->known_shapes; left; left &= left - 1) {
		for (int axis = 0; axis < 3; axis++)
			args->shapes[__builtin_ctz(left)][axis] = take(unpacker);
	}
	for (uint32_t left = args->known_texts; left; left &= left - 1)
		args->texts[__builtin_ctz(left)] = take_address(unpacker);
}

static void take_call(struct unpacker *unpacker, struct call *call)
{
	call->pid = (int)take(unpacker);
	call->tid = (int)take(unpacker);
	call->category = take(unpacker);
	uint64_t flags = take(unpacker);
	call->has_kernel = flags & PACKED_HAS_KERNEL;
	call->is_sample = flags & PACKED_IS_SAMPLE;
	call->function = take_address(unpacker);
	call->api = take_address(unpacker);
	call->kernel = take_kernel(unpacker);
	call->stack = take_stack(unpacker);
	take_args(unpacker, &call->args);
	if (!(flags & PACKED_HAS_RARE_PARTS))
		return;
	call->timeline = take_address(unpacker);
	call->label = take_text(unpacker);
	call->replayed = take_graph(unpacker);
	call->captured_into = take_graph(unpacker);
}

/* Returns what is to be freed after the event. */
static struct labels *take_labels(struct unpacker *unpacker, struct thread_info *info)
{
	struct labels *labels = info->labels ? NEW(struct labels) : NULL;
	for (int label = 0; labels && label < LABEL_KINDS; label++)
		labels->texts[label] = (char *)take_text(unpacker);
	info->labels = labels;
	return labels;
}

static struct kernel_field *take_fields(struct unpacker *unpacker, struct kernel_event *event)
{
	struct kernel_field *fields = must_calloc(event->field_count + 1, sizeof(*fields));
	for (size_t i = 0; i < event->field_count; i++) {
		fields[i].name = take_text(unpacker);
		fields[i].text = take_text(unpacker);
		fields[i].number = take(unpacker);
		fields[i].is_signed = take(unpacker);
	}
	event->fields = fields;
	return fields;
}

static struct branch *take_sample(struct unpacker *unpacker, struct cpu_sample *sample)
{
	sample->stack = take_stack(unpacker);
	sample->chain = take_stack(unpacker);
	struct branch *branches = must_calloc(sample->branch_count + 1, sizeof(*branches));
	for (struct branch *branch = branches; branch < branches + sample->branch_count; branch++) {
		take_bytes(unpacker, branch, offsetof(struct branch, more_fields));
		branch->more_fields = take_text(unpacker);
		branch->from_frame = take_frame(unpacker);
		branch->to_frame = take_frame(unpacker);
	}
	sample->branches = branches;
	return branches;
}

/* Returns what is to be freed after the event. */
static void *take_rest(struct unpacker *unpacker, enum event_kind kind, union subject *subject)
{
	switch (kind) {
	case EVENT_THREAD:
	case EVENT_THREAD_END:
	case EVENT_TRACK:
	case EVENT_BYTES_TRACK:
	case EVENT_PROCESS:
		return take_labels(unpacker, &subject->thread);
	case EVENT_COUNTERS:
		for (size_t i = 0; i < subject->counters.count; i++) {
			subject->counters.items[i].counter = take(unpacker);
			take_bytes(unpacker, &subject->counters.items[i].value, sizeof(double));
		}
		return NULL;
	case EVENT_KERNEL:
		return take_fields(unpacker, &subject->kernel_event);
	case EVENT_DEVICE_WORK:
		subject->work.kernel = take_kernel(unpacker);
		take_args(unpacker, &subject->work.args);
		return NULL;
	case EVENT_OFF_CPU:
		subject->off_cpu.stack = take_stack(unpacker);
		return NULL;
	case EVENT_CPU_SAMPLE:
		return take_sample(unpacker, &subject->cpu_sample);
	default:
		return NULL;
	}
}

static void emit_by_layout(struct unpacker *unpacker, struct event event, const struct sink *sink)
{
	struct event_layout layout = event_layout_of(event.kind);
	union subject subject = { 0 };
	take_bytes(unpacker, &subject, layout.size);
	for (size_t i = 0; i < layout.text_count; i++) {
		const char *text = take_text(unpacker);
		memcpy((char *)&subject + layout.texts[i], &text, sizeof(text));
	}
	void *lent = take_rest(unpacker, event.kind, &subject);
	event.thread = &subject.thread;
	sink_emit(sink, event);
	free(lent);
}

void unpacker_emit(struct unpacker *unpacker, const struct sink *sink)
{
	uint64_t head = take(unpacker), step_ns = take(unpacker);
	unpacker->time_ns += head & 1 ? -step_ns : step_ns;
	struct event event = { head >> 1, unpacker->time_ns };
	if (event.kind == EVENT_CALL_BEGIN || event.kind == EVENT_CALL_INSTANT) {
		struct call call = { .start_ns = event.time_ns };
		take_call(unpacker, &call);
		event.call = &call;
		sink_emit(sink, event);
	} else if (event.kind == EVENT_CALL_END) {
		struct call_end end;
		end.tid = (int)take(unpacker);
		take_args(unpacker, &end.args);
		event.call_end = &end;
		sink_emit(sink, event);
	} else {
		emit_by_layout(unpacker, event, sink);
	}
}
