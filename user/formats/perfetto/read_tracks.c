/* Track descriptors, and the events that name their track: the other end of plain_events.h. */
#include <limits.h>
#include <math.h>

#include "formats/perfetto/plain_events.h"
#include "formats/perfetto/reader_state.h"
#include "formats/perfetto/span_tracks.h"
#include "runtimes/probe_group.h"

struct lane {
	bool is_job;
	uint64_t id, start_ns;
	enum gap_subject subject;
};

/* The annotations of a gap or a job. */
struct plain_args {
	char *reason, *library, *paused, *ring, *incomplete;
	int64_t pid, tid, device, job, start_estimated;
};

static size_t bytes_of(const struct thread_info *process)
{
	return process ? (size_t)LABEL_KINDS * LONGEST_LABEL_BYTES + strlen(process->process_name) +
				 (process->command_line ? strlen(process->command_line) : 0)
		       : 0;
}

static void destroy_process(struct thread_info *process)
{
	if (!process)
		return;
	free((char *)process->process_name);
	free((char *)process->command_line);
	labels_destroy((struct labels *)process->labels);
	free(process);
}

void read_tracks_forget(struct trace_reader *reader)
{
	hashmap_for_each(entry, &reader->processes)
		destroy_process(entry->value);
	hashmap_deinit(&reader->processes);
	hashmap_free_all(&reader->lanes);
	hashmap_free_all(&reader->process_counters);
}

static struct labels *read_labels(struct proto_span process)
{
	struct labels *labels = NULL;
	for (struct proto_field field; proto_read_field(&process, &field);) {
		AUTO_FREE char *text =
			field.number == PROCESS_LABEL ? read_text(field.content) : NULL;
		for (int label = 0; text && label < LABEL_KINDS; label++) {
			size_t length = strlen(label_name(label));
			if (strncmp(text, label_name(label), length) != 0 || text[length] != '=')
				continue;
			labels = labels ? labels : NEW(struct labels);
			labels_offer(labels, label, must_strdup(text + length + 1));
		}
	}
	return labels;
}

static const char *read_process(struct trace_reader *reader, struct proto_span message,
				bool stands_alone)
{
	PROTO_UNPACK(fields, message, PROCESS_NAME);
	if (fields[PROCESS_PID].value > INT_MAX)
		return OUT_OF_RANGE;
	struct thread_info *process = NEW(struct thread_info);
	process->pid = (int)fields[PROCESS_PID].value;
	process->process_name = read_text(fields[PROCESS_NAME].content);
	process->name = "";
	if (fields[PROCESS_CMDLINE].number)
		process->command_line = read_text(fields[PROCESS_CMDLINE].content);
	process->labels = read_labels(message);
	struct thread_info *old = hashmap_put(&reader->processes, process->pid, process);
	reader->bytes += bytes_of(process) - bytes_of(old);
	destroy_process(old);
	if (stands_alone)
		reader_emit(reader,
			    (struct event){ EVENT_PROCESS, reader->time_ns, .thread = process });
	return NULL;
}

static const char *describe(struct trace_reader *reader, enum event_kind kind, uint64_t uuid,
			    uint64_t pid, int64_t tid, struct proto_span name)
{
	if (uuid > INT_MAX || pid > INT_MAX || !tid || tid > INT_MAX || tid < -INT_MAX)
		return OUT_OF_RANGE;
	struct read_sequence *sequence = reader_sequence(reader, uuid);
	/* Open calls would end on another thread than they began on. */
	if (sequence->tid && sequence->tid != tid)
		return "a track changes its thread";
	sequence->pid = (int)pid;
	sequence->tid = (int)tid;
	const struct thread_info *process = hashmap_get(&reader->processes, pid);
	struct thread_info info =
		process ? *process : (struct thread_info){ (int)pid, .process_name = "" };
	AUTO_FREE char *text = read_text(name);
	info.tid = (int)tid;
	info.name = text;
	reader_emit(reader, (struct event){ kind, reader->latest_ns, .thread = &info });
	return NULL;
}

/* Its name is such as "GPU 0 process_utilisation gfx". */
static void describe_counter(struct trace_reader *reader, uint64_t uuid, int pid,
			     struct proto_span name)
{
	AUTO_FREE char *text = read_text(name);
	char *rest = text;
	unsigned long device = strncmp(text, "GPU ", 4) ? ULONG_MAX : strtoul(text + 4, &rest, 10);
	if (device >= MAX_DEVICES || *rest++ != ' ')
		return;
	const char *word = strsep(&rest, " ");
	uint64_t named = counters_named(word) & PROCESS_COUNTERS;
	if (!named)
		return;
	struct process_counter *counter = NEW(struct process_counter);
	*counter = (struct process_counter){ (int)device, pid, __builtin_ctzll(named),
					     read_constant(rest ? rest : "") };
	free(hashmap_put(&reader->process_counters, uuid, counter));
	reader->bytes += BYTES_PER_ITEM;
}

const char *read_track(struct trace_reader *reader, const struct packet *packet)
{
	PROTO_UNPACK(fields, packet->payload, TRACK_COUNTER);
	uint64_t uuid = fields[TRACK_UUID].value, parent = fields[TRACK_PARENT_UUID].value;
	if (fields[TRACK_PROCESS].number)
		return read_process(reader, fields[TRACK_PROCESS].content, packet->has_timestamp);
	if (fields[TRACK_THREAD].number) {
		PROTO_UNPACK(thread, fields[TRACK_THREAD].content, THREAD_NAME);
		return describe(reader, EVENT_THREAD, uuid, thread[THREAD_PID].value,
				(int64_t)MIN(thread[THREAD_TID].value, INT64_MAX),
				thread[THREAD_NAME].content);
	}
	if (parent != PROCESS_TRACK_UUID(parent))
		return NULL;
	if (uuid <= UINT32_MAX)
		return describe(reader,
				fields[TRACK_COUNTER].number ? EVENT_BYTES_TRACK : EVENT_TRACK,
				uuid, (uint32_t)parent, -(int64_t)uuid, fields[TRACK_NAME].content);
	if (uuid == COUNTER_TRACK_UUID(uuid))
		describe_counter(reader, uuid, (int)(parent & INT_MAX), fields[TRACK_NAME].content);
	return NULL;
}

static void plain_args_deinit(struct plain_args *args)
{
	free(args->reason);
	free(args->library);
	free(args->paused);
	free(args->ring);
	free(args->incomplete);
}

static void read_plain_args(struct proto_span event, struct plain_args *args)
{
	const struct {
		const char *name;
		char **text;
		int64_t *number;
	} places[] = {
		{ "reason", &args->reason },
		{ "library", &args->library },
		{ "paused", &args->paused },
		{ "ring", &args->ring },
		{ "incomplete", &args->incomplete },
		{ "pid", NULL, &args->pid },
		{ "tid", NULL, &args->tid },
		{ "device", NULL, &args->device },
		{ "job", NULL, &args->job },
		{ "start_estimated", NULL, &args->start_estimated },
	};
	for (struct proto_field field; proto_read_field(&event, &field);) {
		if (field.number != TRACK_EVENT_ANNOTATION)
			continue;
		PROTO_UNPACK(parts, field.content, ANNOTATION_NAME);
		for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
			if (!proto_span_is(parts[ANNOTATION_NAME].content, places[i].name))
				continue;
			if (places[i].number)
				*places[i].number = (int64_t)parts[ANNOTATION_INT].value;
			else if (!*places[i].text)
				*places[i].text = read_text(parts[ANNOTATION_STRING].content);
		}
	}
}

static unsigned int paused_categories(const char *paused)
{
	AUTO_FREE char *list = must_format(", %s,", paused);
	unsigned int groups = 0;
	for (int group = 0; group < GROUP_PERMANENT; group++) {
		AUTO_FREE char *name = probe_groups_describe(GROUP_BIT(group));
		AUTO_FREE char *item = must_format(", %s,", name);
		groups |= strstr(list, item) ? GROUP_BIT(group) : 0;
	}
	return probe_groups_categories(groups);
}

static void begin_span(struct trace_reader *reader, uint64_t uuid, struct proto_span category,
		       const char *name, const struct plain_args *args)
{
	bool is_running = proto_span_is(category, "job_running");
	struct lane lane = { is_running || proto_span_is(category, "job_queued"),
			     ++reader->last_span, reader->time_ns };
	while (!lane.is_job && !proto_span_is(category, gap_category(lane.subject))) {
		if (lane.subject++ == GAP_OF_THREAD_STATES)
			return;
	}
	if (hashmap_get(&reader->lanes, uuid))
		return;
	hashmap_put(&reader->lanes, uuid, memcpy(NEW(struct lane), &lane, sizeof(lane)));
	reader->bytes += BYTES_PER_ITEM;
	if (lane.is_job) {
		struct job_span job = {
			lane.id,
			args->job,
			is_running,
			args->start_estimated,
			(uint64_t)args->device < MAX_DEVICES ? (int)args->device : NO_DEVICE,
			args->ring ? args->ring : "",
			(int)args->pid,
			(int)args->tid,
			!strcmp(name, "job") ? "" : name,
		};
		reader_emit(reader, (struct event){ EVENT_JOB_BEGIN, lane.start_ns, .job = &job });
		return;
	}
	struct gap gap = { lane.id,
			   (int)args->pid,
			   args->reason ? args->reason : "",
			   args->library,
			   lane.subject,
			   args->paused,
			   args->paused ? paused_categories(args->paused) : 0 };
	reader_emit(reader, (struct event){ EVENT_GAP_BEGIN, lane.start_ns, .gap = &gap });
}

static void end_span(struct trace_reader *reader, uint64_t uuid, const char *incomplete)
{
	AUTO_FREE struct lane *lane = hashmap_remove(&reader->lanes, uuid);
	if (!lane)
		return;
	reader->bytes -= BYTES_PER_ITEM;
	uint64_t time_ns = MAX(reader->time_ns, lane->start_ns);
	struct job_span job = { lane->id,
				.incomplete = incomplete ? read_constant(incomplete) : NULL };
	struct gap gap = { lane->id, .subject = lane->subject };
	reader_emit(reader, lane->is_job ? (struct event){ EVENT_JOB_END, time_ns, .job = &job }
					 : (struct event){ EVENT_GAP_END, time_ns, .gap = &gap });
}

static void note_warning(struct trace_reader *reader, const char *text)
{
	sink_emit(reader->sink, (struct event){ EVENT_WARNING, reader->time_ns, .warning = text });
	struct trace_reading *reading = reader->reading;
	if (reading->warning_count == MAX_READ_WARNINGS)
		return;
	const char *constant = read_constant(text);
	for (size_t i = 0; i < reading->warning_count; i++) {
		if (reading->warnings[i] == constant)
			return;
	}
	reading->warnings[reading->warning_count++] = constant;
}

static void read_value(struct trace_reader *reader, uint64_t uuid, struct proto_span event)
{
	const struct read_sequence *track = hashmap_get(&reader->sequences, uuid);
	struct process_counter *counter = hashmap_get(&reader->process_counters, uuid);
	struct proto_field value;
	if (track && track->tid < 0) {
		struct track_bytes bytes = { track->tid,
					     proto_find_number(event, TRACK_EVENT_INT_VALUE) };
		reader_emit(reader,
			    (struct event){ EVENT_BYTES, reader->time_ns, .bytes = &bytes });
	} else if (counter && proto_find_field(event, TRACK_EVENT_DOUBLE_VALUE, &value) &&
		   fabs(counter->value = proto_field_double(&value)) < MAX_READ_VALUE) {
		reader_emit(reader, (struct event){ EVENT_PROCESS_COUNTER, reader->time_ns,
						    .process_counter = counter });
	}
}

const char *read_plain_event(struct trace_reader *reader, struct proto_span event)
{
	uint64_t type = proto_find_number(event, TRACK_EVENT_TYPE);
	uint64_t uuid = proto_find_number(event, TRACK_EVENT_TRACK_UUID);
	if (type == TYPE_COUNTER) {
		read_value(reader, uuid, event);
		return NULL;
	}
	struct proto_span category = proto_find_content(event, TRACK_EVENT_CATEGORY);
	AUTO_FREE char *name = read_text(proto_find_content(event, TRACK_EVENT_NAME));
	struct plain_args args = { .device = NO_DEVICE };
	read_plain_args(event, &args);
	if (type == TYPE_SLICE_BEGIN)
		begin_span(reader, uuid, category, name, &args);
	else if (type == TYPE_SLICE_END)
		end_span(reader, uuid, args.incomplete);
	else if (proto_span_is(category, "warning"))
		note_warning(reader, name);
	plain_args_deinit(&args);
	return NULL;
}
