/*
 * Fetches what the next calls refer to into the cache. A job has too many stacks and kernels to
 * stay there, and each is two or three reads away, so a call passes one stage for each.
 */
#include "formats/perfetto/reader_state.h"

static const struct interned *find(const struct foreseen_call *call, unsigned int table,
				   uint64_t id)
{
	return call->sequence ? interned_find(&call->sequence->tables, table, id) : NULL;
}

static void fetch_stack(const struct foreseen_call *call)
{
	const struct interned *stack = find(call, INTERNED_CALLSTACKS, call->stack_id);
	const struct interned *name = find(call, INTERNED_EVENT_NAMES, call->name_id);
	if (stack)
		prefetch(stack->stack);
	if (name)
		interned_prefetch(&call->sequence->tables, name->full_name_id);
}

static void fetch_kernel(const struct foreseen_call *call)
{
	const struct interned *name = find(call, INTERNED_EVENT_NAMES, call->name_id);
	const struct interned *full_name =
		name ? find(call, INTERNED_ANNOTATION_STRINGS, name->full_name_id) : NULL;
	if (full_name)
		prefetch(full_name->kernel);
}

void read_ahead(struct trace_reader *reader, const struct packet *packet)
{
	struct proto_span event = packet->payload;
	struct foreseen_call call = { 0 };
	uint64_t unused;
	if (packet->payload_field != PACKET_TRACK_EVENT ||
	    !proto_take(&event, TRACK_EVENT_TYPE, WIRE_VARINT, &unused) ||
	    !proto_take(&event, TRACK_EVENT_CATEGORY_IID, WIRE_VARINT, &unused) ||
	    !(call.sequence = hashmap_get(&reader->sequences, packet->sequence_id)))
		return;
	proto_take(&event, TRACK_EVENT_NAME_IID, WIRE_VARINT, &call.name_id);
	struct proto_field next;
	if (proto_read_field(&event, &next) && next.number == TRACK_EVENT_CALLSTACK_IID)
		call.stack_id = next.value;
	interned_prefetch(&call.sequence->tables, call.name_id);
	interned_prefetch(&call.sequence->tables, call.stack_id);

	struct foresight *seen = &reader->foresight;
	struct foreseen_call *oldest = &seen->calls[seen->count % FORESEEN_CALLS];
	fetch_kernel(oldest);
	fetch_stack(&seen->calls[(seen->count + FORESEEN_CALLS / 2) % FORESEEN_CALLS]);
	*oldest = call;
	seen->count++;
}
