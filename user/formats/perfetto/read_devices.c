/* The other end of device_packets.c, counter_tracks.c and work_track.c. */
#include <limits.h>
#include <math.h>

#include "formats/perfetto/reader_state.h"

enum { MAX_KERNEL_FIELDS = 128 };

static struct read_device *device_of(struct trace_reader *reader, uint64_t number)
{
	if (!reader->devices[number])
		reader->devices[number] = NEW(struct read_device);
	return reader->devices[number];
}

const char *read_device_list(struct trace_reader *reader, struct proto_span list)
{
	struct proto_field entry;
	for (int number = 0; proto_read_field(&list, &entry); number++) {
		if (number == MAX_DEVICES)
			return OUT_OF_RANGE;
		/* An empty one before the last only holds a place. */
		uint64_t hash = hash_bytes(entry.content.bytes, entry.content.size, 0);
		if ((!entry.content.size && list.size) ||
		    device_of(reader, number)->info_hash == hash)
			continue;
		device_of(reader, number)->info_hash = hash;
		PROTO_UNPACK(fields, entry.content, GPU_PCI_ADDRESS);
		AUTO_FREE char *name = read_text(fields[GPU_NAME].content);
		AUTO_FREE char *vendor = read_text(fields[GPU_VENDOR].content);
		AUTO_FREE char *address = read_text(fields[GPU_PCI_ADDRESS].content);
		AUTO_FREE char *uuid =
			read_text(proto_find_content(fields[GPU_EXTRA].content, EXTRA_VALUE));
		struct device_info info = { number, name, vendor, uuid, address };
		reader_emit(reader,
			    (struct event){ EVENT_DEVICE, reader->latest_ns, .device = &info });
	}
	return NULL;
}

static void read_specs(struct trace_reader *reader, struct proto_span descriptor)
{
	for (struct proto_field spec; proto_read_field(&descriptor, &spec);) {
		uint64_t id = proto_find_number(spec.content, SPEC_ID);
		struct proto_span name = proto_find_content(spec.content, SPEC_NAME);
		for (int counter = 0; counter < DEVICE_COUNTER_KINDS; counter++) {
			if (!proto_span_is(name, counter_spec(counter)->name))
				continue;
			hashmap_put_number(&reader->counter_after, id, counter + 1);
			reader->bytes += BYTES_PER_ITEM;
		}
	}
}

static void add_sample(const struct trace_reader *reader, struct proto_span sample,
		       struct counter_values *values)
{
	PROTO_UNPACK(fields, sample, SAMPLE_DOUBLE);
	uint64_t after = hashmap_get_number(&reader->counter_after, fields[SAMPLE_ID].value);
	double value = fields[SAMPLE_INT].number ? (double)(int64_t)fields[SAMPLE_INT].value
						 : proto_field_double(&fields[SAMPLE_DOUBLE]);
	if (after && values->count < ARRAY_SIZE(values->items) && fabs(value) < MAX_READ_VALUE)
		values->items[values->count++] = (struct counter_value){ after - 1, value };
}

static void emit_held(struct trace_reader *reader, struct held_counters *held)
{
	if (held->values.count)
		reader_emit(reader, (struct event){ EVENT_COUNTERS, held->time_ns,
						    .counters = &held->values });
	held->values.count = 0;
}

void read_counters_settle(struct trace_reader *reader, bool is_end)
{
	vector_for_each(number, &reader->holding_devices) {
		struct held_counters *held = &reader->devices[*number]->held;
		if (is_end && held->values.count)
			reader->latest_ns = MAX(reader->latest_ns, held->time_ns);
		else
			emit_held(reader, held);
		held->values.count = 0;
	}
	reader->holding_devices.count = 0;
}

/* The writer repeats the old values 1 ns before a change, and at the end. */
const char *read_counters(struct trace_reader *reader, struct proto_span counters)
{
	uint64_t number = proto_find_number(counters, GPU_COUNTERS_GPU_ID);
	if (number >= MAX_DEVICES)
		return OUT_OF_RANGE;
	struct held_counters next = { reader->time_ns, { (int)number } };
	for (struct proto_field field; proto_read_field(&counters, &field);) {
		if (field.number == GPU_COUNTERS_DESCRIPTOR)
			read_specs(reader, field.content);
		else if (field.number == GPU_COUNTERS_SAMPLE)
			add_sample(reader, field.content, &next.values);
	}
	struct read_device *device = device_of(reader, number);
	bool has_change = false;
	for (size_t i = 0; i < next.values.count; i++) {
		struct counter_value item = next.values.items[i];
		has_change |= !(device->known_counters & COUNTER_BIT(item.counter)) ||
			      device->last_values[item.counter] != item.value;
		device->known_counters |= COUNTER_BIT(item.counter);
		device->last_values[item.counter] = item.value;
	}
	if (!has_change || device->held.time_ns + 1 != next.time_ns)
		emit_held(reader, &device->held);
	device->held = next;
	if (has_change)
		emit_held(reader, &device->held);
	else if (!int_vector_has(&reader->holding_devices, (int)number))
		vector_push(&reader->holding_devices, (int)number);
	return NULL;
}

const char *read_device_error(struct trace_reader *reader, struct proto_span log)
{
	AUTO_FREE char *tag = read_text(proto_find_content(log, GPU_LOG_TAG));
	AUTO_FREE char *message = read_text(proto_find_content(log, GPU_LOG_MESSAGE));
	const char *xid = strstr(tag, " Xid ");
	if (strncmp(tag, "GPU ", 4) != 0 || !xid)
		return NULL;
	unsigned long device = strtoul(tag + 4, NULL, 10);
	if (device >= MAX_DEVICES)
		return OUT_OF_RANGE;
	struct device_error error = { (int)device, strtoull(xid + strlen(" Xid "), NULL, 10),
				      !strcmp(message, tag) ? "" : message };
	reader_emit(reader,
		    (struct event){ EVENT_DEVICE_ERROR, reader->time_ns, .device_error = &error });
	return NULL;
}

static void read_generic(struct trace_reader *reader, struct proto_span message, int cpu, int tid)
{
	struct kernel_field fields[MAX_KERNEL_FIELDS];
	AUTO_FREE char *name = read_text(proto_find_content(message, GENERIC_NAME));
	struct kernel_event event = { name, cpu, tid, fields };
	for (struct proto_field field;
	     event.field_count < MAX_KERNEL_FIELDS && proto_read_field(&message, &field);) {
		if (field.number != GENERIC_FIELD)
			continue;
		PROTO_UNPACK(parts, field.content, GENERIC_FIELD_UINT);
		const struct proto_field *text = &parts[GENERIC_FIELD_STRING];
		fields[event.field_count++] = (struct kernel_field){
			read_text(parts[GENERIC_FIELD_NAME].content),
			text->number ? read_text(text->content) : NULL,
			parts[GENERIC_FIELD_INT].value | parts[GENERIC_FIELD_UINT].value,
			parts[GENERIC_FIELD_INT].number,
		};
	}
	reader_emit(reader,
		    (struct event){ EVENT_KERNEL, reader->time_ns, .kernel_event = &event });
	for (size_t i = 0; i < event.field_count; i++) {
		free((char *)fields[i].name);
		free((char *)fields[i].text);
	}
}

static const char *read_level(struct trace_reader *reader, const struct proto_field *payload)
{
	PROTO_UNPACK(fields, payload->content, WORK_ACTIVE);
	/* All three have the device in the same field. */
	if (fields[FREQUENCY_GPU_ID].value >= MAX_DEVICES)
		return OUT_OF_RANGE;
	int device = (int)fields[FREQUENCY_GPU_ID].value;
	struct device_level level = { device, 0, fields[FREQUENCY_KHZ].value };
	struct work_period period = { device,
				      fields[WORK_UID].value,
				      fields[WORK_START].value,
				      fields[WORK_END].value,
				      fields[WORK_ACTIVE].value,
				      reader->raw_lag_ns };
	struct event event = { EVENT_FREQUENCY, reader->time_ns, .level = &level };
	if (payload->number == FTRACE_GPU_MEMORY) {
		event.kind = EVENT_MEMORY;
		level.pid = (int)fields[MEMORY_PID].value;
		level.value = fields[MEMORY_BYTES].value;
	} else if (payload->number == FTRACE_GPU_WORK_PERIOD) {
		event.kind = EVENT_WORK_PERIOD;
		event.work_period = &period;
	}
	reader_emit(reader, event);
	return NULL;
}

const char *read_ftrace(struct trace_reader *reader, struct proto_span bundle)
{
	struct proto_span event = proto_find_content(bundle, BUNDLE_EVENT);
	int tid = (int)proto_find_number(event, FTRACE_TID);
	reader->time_ns = proto_find_number(event, FTRACE_TIMESTAMP);
	if (reader->time_ns > MAX_READ_NS)
		return OUT_OF_RANGE;
	for (struct proto_field field; proto_read_field(&event, &field);) {
		if (field.number == FTRACE_GENERIC)
			read_generic(reader, field.content,
				     (int)proto_find_number(bundle, BUNDLE_CPU), tid);
		if (field.number == FTRACE_GPU_FREQUENCY || field.number == FTRACE_GPU_MEMORY ||
		    field.number == FTRACE_GPU_WORK_PERIOD)
			return read_level(reader, &field);
	}
	return NULL;
}

/* All other work has only "device" left, which its packet also says. */
static void read_cut_mark(const char *name, uint64_t value, struct interned *string,
			  struct call_args *args)
{
	if (!strcmp(name, "began_at"))
		args_set(args, NUMBER_BEGAN_AT, value);
	else if (!strcmp(name, "incomplete") && string)
		args->incomplete = interned_constant(string);
}

static bool read_work_arg(const struct interned_tables *tables, struct proto_span arg,
			  struct device_work *work)
{
	uint64_t name_id;
	struct proto_field value;
	if (!proto_take(&arg, COMPUTE_ARG_NAME_IID, WIRE_VARINT, &name_id) ||
	    !proto_read_field(&arg, &value))
		return false;
	const struct interned *name = interned_find(tables, INTERNED_COMPUTE_ARG_NAMES, name_id);
	struct interned *string = interned_find(tables, INTERNED_ANNOTATION_STRINGS, value.value);
	int meaning = name ? name->meaning : -1;
	if (meaning == WORK_ARG_STREAM)
		work->stream = value.value;
	else if (meaning == WORK_ARG_BYTES)
		args_set(&work->args, NUMBER_BYTES, value.value);
	else if (meaning == WORK_ARG_IN_GRAPH)
		work->is_in_graph = value.value;
	else if (meaning == WORK_ARG_KIND && string)
		work->kind = interned_constant(string);
	else if (meaning == WORK_ARG_DIRECTION && string)
		work->args.direction = string->direction;
	else if (meaning == WORK_ARG_GLOBAL_SIZE && string && string->shape)
		args_set_shape(&work->args, SHAPE_GLOBAL_SIZE, string->shape);
	else if (meaning < 0 && name && name->text[0] != 'd')
		read_cut_mark(name->text, value.value, string, &work->args);
	return name;
}

static bool read_launch(const struct interned_tables *tables, struct proto_span launch,
			struct device_work *work)
{
	for (struct proto_field field; proto_read_field(&launch, &field);) {
		if (field.number == LAUNCH_ARG && !read_work_arg(tables, field.content, work))
			return false;
		if (field.number != LAUNCH_GRID && field.number != LAUNCH_BLOCK)
			continue;
		uint64_t sizes[3] = { 0 };
		for (unsigned int i = 0; i < 3; i++)
			proto_take(&field.content, i + 1, WIRE_VARINT, &sizes[i]);
		args_set_shape(&work->args, field.number == LAUNCH_GRID ? SHAPE_GRID : SHAPE_BLOCK,
			       sizes);
	}
	return work->kind;
}

const char *read_device_work(struct trace_reader *reader, struct read_sequence *sequence,
			     struct proto_span stage)
{
	struct device_work *work = &reader->work;
	uint64_t numbers[STAGE_LAUNCH] = { 0 };
	struct proto_span launch = { 0 };
	for (struct proto_field field; proto_read_field(&stage, &field);) {
		if (field.number < STAGE_LAUNCH)
			numbers[field.number] = field.value;
		else if (field.number == STAGE_LAUNCH)
			launch = field.content;
	}
	interned_prefetch(&sequence->tables, numbers[STAGE_KERNEL_IID]);
	interned_prefetch(&sequence->tables, numbers[STAGE_STAGE_IID]);
	uint64_t context = numbers[STAGE_CONTEXT_IID];
	if (numbers[STAGE_GPU_ID] >= MAX_DEVICES || context / 2 > INT_MAX ||
	    numbers[STAGE_DURATION] > MAX_READ_NS - reader->time_ns)
		return OUT_OF_RANGE;
	const struct interned_tables *tables = &sequence->tables;
	work->kind = NULL;
	work->stream = work->is_in_graph = 0;
	work->args.known_numbers = work->args.known_shapes = 0;
	work->args.direction = DIRECTION_UNKNOWN;
	work->args.incomplete = NULL;
	bool is_whole = read_launch(tables, launch, work);
	const struct interned *kernel =
		interned_find(tables, INTERNED_COMPUTE_KERNELS, numbers[STAGE_KERNEL_IID]);
	const struct interned *specification =
		interned_find(tables, INTERNED_GPU_SPECIFICATIONS, numbers[STAGE_STAGE_IID]);
	if (!is_whole || !specification || (numbers[STAGE_KERNEL_IID] && !kernel))
		return UNDEFINED;
	work->id = numbers[STAGE_EVENT_ID];
	work->pid = (int)(context / 2);
	work->device = (int)numbers[STAGE_GPU_ID];
	work->duration_ns = numbers[STAGE_DURATION];
	work->api = reader->work_apis[context % 2];
	work->kernel = kernel ? kernel->kernel : NULL;
	work->is_kernel = specification->meaning;
	reader_emit(reader, (struct event){ EVENT_DEVICE_WORK, reader->time_ns, .work = work });
	reader->latest_ns = MAX(reader->latest_ns, reader->time_ns + work->duration_ns);
	return NULL;
}
