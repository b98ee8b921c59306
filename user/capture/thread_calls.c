#include "capture/thread_calls.h"

const char return_unseen[] = "its return was not seen";

static bool makes_slice(const struct held_call *held)
{
	return held->probe && !held->probe->row->naming;
}

static void release(struct held_call *held)
{
	if (!held->probe)
		return;
	kernel_release(held->call.kernel);
	call_stack_release(held->names.stack);
	lookup_release(held->names.stub);
	free(held->payload.bytes);
	held->probe = NULL;
}

static void report(const struct thread_calls *thread, struct held_call *held, enum event_kind kind)
{
	if (makes_slice(held) && !held->is_reported)
		naming_queue_add(thread->queue,
				 (struct event){ kind, held->call.start_ns, .call = &held->call },
				 held->names);
	held->is_reported = true;
}

static void report_end(const struct thread_calls *thread, struct held_call *held, uint64_t time_ns,
		       const struct call_end *end)
{
	report(thread, held, EVENT_CALL_BEGIN);
	if (makes_slice(held))
		naming_queue_add(thread->queue,
				 (struct event){ EVENT_CALL_END, time_ns, .call_end = end },
				 (struct call_names){ 0 });
}

static void finish_untimed(struct thread_calls *thread)
{
	report(thread, &thread->held[UNTIMED_DEPTH], EVENT_CALL_INSTANT);
	release(&thread->held[UNTIMED_DEPTH]);
}

static void close_from(struct thread_calls *thread, unsigned int depth, uint64_t time_ns,
		       const char *why)
{
	for (; thread->open_depth > depth; thread->open_depth--) {
		struct held_call *held = &thread->held[thread->open_depth - 1];
		if (why == return_unseen && !held->is_reported) {
			/* When it ended is unknown, so it gets no duration. */
			held->call.args.incomplete = why;
			report(thread, held, EVENT_CALL_INSTANT);
		} else if (why) {
			report_end(thread, held, time_ns,
				   &(struct call_end){ thread->tid, { .incomplete = why } });
		} else {
			report(thread, held, EVENT_CALL_BEGIN);
		}
		release(held);
	}
}

/* Leaves the call as it is if these fields name nothing. */
static void find_kernel(const struct thread_calls *thread, const struct probe *probe,
			const struct field_values *fields, struct held_call *held)
{
	struct traced_process *process = thread->process;
	struct found_kernel found =
		kernel_names_find(&process->kernel_names, &process->space, probe, fields);
	if (!found.kernel && (!found.stub || held->call.kernel))
		return;
	kernel_release(held->call.kernel);
	lookup_release(held->names.stub);
	held->call.kernel = kernel_retain(found.kernel);
	held->names.stub = lookup_retain(found.stub);
}

static void add_entry(struct thread_calls *thread, const struct probe *probe,
		      const struct entry_record *record)
{
	const struct record_header *header = &record->header;
	finish_untimed(thread);
	close_from(thread, header->depth, header->time_ns, return_unseen);
	bool is_timed = header->flags & RECORD_TIMED;
	struct held_call *held = &thread->held[is_timed ? header->depth : UNTIMED_DEPTH];
	if (is_timed)
		thread->open_depth = header->depth + 1;

	held->probe = probe;
	held->is_reported = false;
	held->payload = (struct payload){ 0 };
	decode_fields(probe, record, &held->fields);

	struct call *call = &held->call;
	call->pid = thread->pid;
	call->tid = thread->tid;
	call->start_ns = header->time_ns;
	call->category = probe->row->category;
	call->function = probe->function;
	call->api = api_name(probe->runtime->api);
	call->kernel = NULL;
	call->timeline = NULL;
	held->names = (struct call_names){ process_stacks_get(
		&thread->process->stacks, &thread->stacks, &thread->process->space,
		(const uint64_t *)record->words + probe->spec.value_words,
		record->word_count - probe->spec.value_words) };
	if (makes_slice(held))
		find_kernel(thread, probe, &held->fields, held);
	decode_args(probe, &held->fields, &call->args);
}

static void add_lower_layer(const struct thread_calls *thread, struct held_call *outer,
			    const struct lower_layer *layer)
{
	const struct probe *probe = layer->count ? catalog_probe(layer->probe) : NULL;
	if (!probe || !makes_slice(outer) || outer->call.category != probe->row->category)
		return;
	struct field_values fields;
	struct call_args args;
	decode_lower_fields(probe, layer, &fields);
	decode_args(probe, &fields, &args);
	/*
	 * A copy that went down in pieces may have been staged, and its last piece tells nothing.
	 */
	if (layer->count > 1)
		args.direction = DIRECTION_UNKNOWN;
	args_complete(&outer->call.args, &args);

	struct kernel *known = outer->call.kernel;
	if (!fields_have(&outer->fields, FIELD_KERNEL) ||
	    (known && known->source == NAME_FROM_CREATION))
		return;
	find_kernel(thread, probe, &fields, outer);
}

static void learn_name(const struct thread_calls *thread, const struct held_call *held,
		       const struct call_args *outcome)
{
	kernel_names_learn(
		&thread->process->kernel_names, &thread->process->space,
		&(struct naming_call){ held->probe, &held->fields, &held->payload, outcome });
}

static void add_payload(struct thread_calls *thread, const struct probe *probe,
			const struct payload_record *record, size_t size)
{
	struct held_call *held = &thread->held[record->header.depth];
	if (held->probe != probe)
		return;
	size = MIN(size, record->size);
	free(held->payload.bytes);
	held->payload = (struct payload){ must_calloc(size + 1, 1), size,
					  record->header.flags & RECORD_CUT };
	memcpy(held->payload.bytes, record->bytes, size);
	if (record->header.depth == UNTIMED_DEPTH)
		learn_name(thread, held, NULL);
}

static void add_return(struct thread_calls *thread, const struct probe *probe,
		       const struct return_record *record)
{
	const struct record_header *header = &record->header;
	struct held_call *held = &thread->held[header->depth];
	if (header->depth >= thread->open_depth || held->probe != probe)
		return;
	close_from(thread, header->depth + 1, header->time_ns, return_unseen);

	add_lower_layer(thread, held, &record->lower);
	struct call_end end;
	end.tid = thread->tid;
	decode_return(probe, record, &end.args);
	if (probe->row->naming)
		learn_name(thread, held, &end.args);
	report_end(thread, held, header->time_ns, &end);
	release(held);
	thread->open_depth = header->depth;
}

void thread_calls_add(struct thread_calls *thread, const struct record_header *record, size_t size)
{
	const struct probe *probe = catalog_probe(record->probe);
	switch (record->type) {
	case RECORD_ENTRY:
		add_entry(thread, probe, (const void *)record);
		break;
	case RECORD_LAYER:
		add_lower_layer(thread, &thread->held[UNTIMED_DEPTH],
				&((const struct return_record *)record)->lower);
		break;
	case RECORD_PAYLOAD:
		add_payload(thread, probe, (const void *)record,
			    size - sizeof(struct payload_record));
		break;
	case RECORD_RETURN:
		add_return(thread, probe, (const void *)record);
		break;
	case RECORD_STACK_BLOCK:
	case RECORD_PYTHON_CHUNK:
		process_stacks_add(&thread->process->stacks, &thread->stacks,
				   &thread->process->space, record);
		break;
	default:
		break;
	}
}

bool thread_calls_unpark(const struct thread_calls *thread, const struct parked_return *parked,
			 struct return_record *record_out)
{
	const struct held_call *held = &thread->held[0];
	if (!held->probe || held->call.start_ns != parked->start_ns)
		return false;
	*record_out = (struct return_record){
		.header = { .time_ns = parked->end_ns,
			    .probe = held->probe->id,
			    .type = RECORD_RETURN },
		.result = parked->result,
		.lower = parked->lower,
	};
	return true;
}

size_t thread_calls_report(struct thread_calls *thread, uint64_t before_ns)
{
	size_t open = 0;
	for (struct held_call *held = thread->held; held < thread->held + thread->open_depth;
	     held++) {
		if (held->call.start_ns < before_ns)
			report(thread, held, EVENT_CALL_BEGIN);
		open += makes_slice(held);
	}
	if (thread->held[UNTIMED_DEPTH].call.start_ns < before_ns)
		report(thread, &thread->held[UNTIMED_DEPTH], EVENT_CALL_INSTANT);
	return open;
}

void thread_calls_close(struct thread_calls *thread, uint64_t time_ns, const char *why)
{
	finish_untimed(thread);
	close_from(thread, 0, time_ns, why);
	thread_stacks_deinit(&thread->stacks);
}
