/* The other end of host_tracks.c, and of the records about threads. */
#include <limits.h>

#include "formats/perfetto/reader_state.h"
#include "formats/perfetto/records.h"

void read_task_state(const struct trace_reader *reader, struct read_sequence *sequence,
		     struct proto_span state)
{
	PROTO_UNPACK(fields, state, TASK_STATE);
	if (fields[TASK_STATE].value == STATE_RUNNING) {
		sequence->running_since_ns = fields[TASK_TID].value ? reader->time_ns : 0;
		return;
	}
	uint64_t since_ns = sequence->running_since_ns;
	sequence->ran_ns = since_ns && since_ns < reader->time_ns ? reader->time_ns - since_ns : 0;
	sequence->running_since_ns = 0;
}

static const char *read_off_cpu(struct trace_reader *reader, struct read_sequence *sequence,
				struct proto_span record)
{
	PROTO_UNPACK(fields, record, AWAY_CALLSTACK_IID);
	if (!sequence->left_ns || sequence->left_ns > reader->time_ns ||
	    fields[AWAY_PID].value > INT_MAX || fields[AWAY_TID].value > INT_MAX)
		return OUT_OF_RANGE;
	struct off_cpu interval = {
		(int)fields[AWAY_PID].value,
		(int)fields[AWAY_TID].value,
		(int)fields[AWAY_CPU].value,
		reader->time_ns - sequence->left_ns,
		MIN(fields[AWAY_REASON].value, OFF_CPU_OTHER),
		fields[AWAY_TAKER].value > TAKER_GPUOBS ? TAKER_UNKNOWN : fields[AWAY_TAKER].value,
		.ran_ns = sequence->ran_ns,
		.next_cpu = (int)fields[AWAY_CPU].value,
	};
	if (!reader_find_stack(sequence, fields[AWAY_CALLSTACK_IID].value, &interval.stack))
		return UNDEFINED;
	reader_emit(reader,
		    (struct event){ EVENT_OFF_CPU, sequence->left_ns, .off_cpu = &interval });
	reader->latest_ns = MAX(reader->latest_ns, reader->time_ns);
	sequence->left_ns = sequence->ran_ns = 0;
	return NULL;
}

/* Also true for the id 0, which gives NULL. */
static bool find_frame(const struct read_sequence *sequence, uint64_t id,
		       const struct frame **frame_out)
{
	const struct interned *entry = interned_find(&sequence->tables, INTERNED_FRAMES, id);
	*frame_out = entry ? entry->frame : NULL;
	return entry || !id;
}

static const char *keep_text(const struct proto_field *field, text_vector *texts)
{
	return field->content.size ? vector_push(texts, read_text(field->content)) : NULL;
}

static bool read_branch(const struct read_sequence *sequence, struct proto_span message,
			text_vector *texts, struct branch *branch_out)
{
	PROTO_UNPACK(parts, message, BRANCH_TO_FRAME_IID);
	*branch_out = (struct branch){ parts[BRANCH_FROM].value,
				       parts[BRANCH_TO].value,
				       parts[BRANCH_CYCLES].value,
				       parts[BRANCH_IS_MISPREDICTED].value,
				       parts[BRANCH_IS_PREDICTED].value,
				       parts[BRANCH_IS_IN_TRANSACTION].value,
				       parts[BRANCH_IS_ABORT].value,
				       parts[BRANCH_IS_NOT_TAKEN].value,
				       keep_text(&parts[BRANCH_MORE_FIELDS], texts) };
	return find_frame(sequence, parts[BRANCH_FROM_FRAME_IID].value, &branch_out->from_frame) &&
	       find_frame(sequence, parts[BRANCH_TO_FRAME_IID].value, &branch_out->to_frame);
}

static const char *read_sample(struct trace_reader *reader, const struct read_sequence *sequence,
			       struct proto_span perf_sample, struct proto_span record)
{
	PROTO_UNPACK(fields, perf_sample, PERF_MODE);
	PROTO_UNPACK(more, record, SAMPLED_EVENT_COUNT);
	struct branch branches[MAX_SAMPLE_BRANCHES];
	struct cpu_sample sample = {
		(int)fields[PERF_PID].value,
		(int)fields[PERF_TID].value,
		more[SAMPLED_LACKS_CPU].value ? UNKNOWN_CPU : (int)fields[PERF_CPU].value,
		more[SAMPLED_PERIOD].value,
		fields[PERF_MODE].value == MODE_KERNEL,
		.branches = branches,
		.is_from_perf = more[SAMPLED_IS_FROM_PERF].value,
		.lacks_time = more[SAMPLED_LACKS_TIME].value,
		.lacks_callers = more[SAMPLED_LACKS_CALLERS].value,
		.is_repeat = more[SAMPLED_IS_REPEAT].value,
		.event_count = more[SAMPLED_EVENT_COUNT].value,
	};
	if (sample.period_ns > MAX_READ_NS || sample.event_count > MAX_READ_NS)
		return OUT_OF_RANGE;
	bool is_defined =
		(more[SAMPLED_LACKS_STACK].value ||
		 reader_find_stack(sequence, fields[PERF_CALLSTACK_IID].value, &sample.stack)) &&
		reader_find_stack(sequence, more[SAMPLED_CHAIN_IID].value, &sample.chain);
	text_vector texts = { 0 };
	sample.event_name = keep_text(&more[SAMPLED_EVENT_NAME], &texts);
	for (struct proto_field field;
	     sample.branch_count < MAX_SAMPLE_BRANCHES && proto_read_field(&record, &field);) {
		if (field.number == SAMPLED_BRANCH)
			is_defined &= read_branch(sequence, field.content, &texts,
						  &branches[sample.branch_count++]);
	}
	if (is_defined)
		reader_emit(reader, (struct event){ EVENT_CPU_SAMPLE, reader->time_ns,
						    .cpu_sample = &sample });
	text_vector_deinit(&texts);
	return is_defined ? NULL : UNDEFINED;
}

static void read_mapping(struct trace_reader *reader, struct proto_span record)
{
	PROTO_UNPACK(fields, record, MAPPED_PROTECTION);
	AUTO_FREE char *path = read_text(fields[MAPPED_PATH].content);
	AUTO_FREE char *identity = read_text(fields[MAPPED_FILE_IDENTITY].content);
	AUTO_FREE char *protection = read_text(fields[MAPPED_PROTECTION].content);
	struct proto_span build_id = fields[MAPPED_BUILD_ID].content;
	struct code_mapping mapping = { .start = fields[MAPPED_START].value,
					.end = fields[MAPPED_END].value,
					.file_offset = fields[MAPPED_OFFSET].value,
					.path = path };
	mapping.build_id_size = MIN(build_id.size, sizeof(mapping.build_id));
	if (build_id.size)
		memcpy(mapping.build_id, build_id.bytes, mapping.build_id_size);
	code_mapping_seal(&mapping);
	struct process_mapping listed = { (int)fields[MAPPED_PID].value,
					  (int)fields[MAPPED_TID].value, &mapping, identity,
					  protection };
	reader_emit(reader, (struct event){ EVENT_MAPPING, reader->time_ns, .mapped = &listed });
}

static void read_cost(struct trace_reader *reader, struct proto_span record)
{
	PROTO_UNPACK(fields, record, COST_FIRST_UNLISTED + OFF_CPU_REASONS);
	struct thread_cost cost = { (int)fields[COST_PID].value, (int)fields[COST_TID].value,
				    fields[COST_OVERHEAD].value, fields[COST_CALL_OVERHEAD].value,
				    fields[COST_CALLS].value };
	for (int reason = 0; reason < OFF_CPU_REASONS; reason++)
		cost.unlisted_off_cpu_ns[reason] = fields[COST_FIRST_UNLISTED + reason].value;
	reader_emit(reader,
		    (struct event){ EVENT_THREAD_COST, reader->time_ns, .thread_cost = &cost });
}

static const char *read_estimate(struct trace_reader *reader, struct proto_span record)
{
	PROTO_UNPACK(fields, record, ESTIMATE_KEEPS_SAMPLES);
	struct estimate estimate = { (int)fields[ESTIMATE_TID].value,
				     proto_field_double(&fields[ESTIMATE_UNSEEN_PER_SAMPLE]),
				     fields[ESTIMATE_KEEPS_SAMPLES].value };
	if (!(estimate.unseen_per_sample >= 0 && estimate.unseen_per_sample < MAX_READ_VALUE))
		return OUT_OF_RANGE;
	reader_emit(reader,
		    (struct event){ EVENT_ESTIMATE, reader->time_ns, .estimate = &estimate });
	return NULL;
}

const char *read_host_record(struct trace_reader *reader, struct read_sequence *sequence,
			     const struct packet *packet, const struct proto_field *record)
{
	switch (record->number) {
	case RECORD_OF_OFF_CPU:
		return read_off_cpu(reader, sequence, record->content);
	case RECORD_OF_SAMPLE:
		return read_sample(reader, sequence, packet->payload, record->content);
	case RECORD_OF_ESTIMATE:
		return read_estimate(reader, record->content);
	case RECORD_OF_MAPPING:
		read_mapping(reader, record->content);
		return NULL;
	case RECORD_OF_COST:
		read_cost(reader, record->content);
		return NULL;
	default:
		return NULL;
	}
}
