#include "formats/perfetto/sample_tracks.h"

#include "formats/perfetto/records.h"

enum { MAX_INTERNED = 1 << 17, MAX_COUNTERS = 16, TIMEBASE_NAME = 10 };

/* The counter of samples that do not say what they stand for. */
static const char plain_count[] = "samples";

/* The samples that add up to one counter on each CPU. */
struct sample_track {
	struct sequence sequence;
	struct hashmap totals; /* By CPU. */
};

void sample_tracks_deinit(struct sample_tracks *tracks)
{
	hashmap_for_each(entry, &tracks->by_counter) {
		struct sample_track *track = entry->value;
		interning_deinit(&track->sequence.interning);
		hashmap_deinit(&track->totals);
	}
	hashmap_free_all(&tracks->by_counter);
}

/* NULL for CPU time. */
static const char *counter_of(const struct sample_tracks *tracks, const struct cpu_sample *sample)
{
	if (sample->period_ns || !sample->is_from_perf)
		return NULL;
	if (!sample->event_name || !sample->event_count)
		return plain_count;
	return tracks->by_counter.count < MAX_COUNTERS ||
			       hashmap_get(&tracks->by_counter, hash_string(sample->event_name, 0))
		       ? sample->event_name
		       : plain_count;
}

static struct sample_track *track_of(struct sample_tracks *tracks, const char *counter,
				     uint32_t *last_sequence_id)
{
	uint64_t key = counter ? hash_string(counter, 0) : 0;
	struct sample_track *track = hashmap_get(&tracks->by_counter, key);
	if (!track) {
		track = NEW(struct sample_track);
		track->sequence = (struct sequence){ ++*last_sequence_id, .has_samples = !counter };
		hashmap_put(&tracks->by_counter, key, track);
	}
	return track;
}

/* Otherwise Perfetto calls it cpu-clock. */
static void name_counter(const struct sequence *sequence, const char *counter, byte_vector *out)
{
	size_t packet = proto_begin(out, TRACE_PACKET);
	proto_number(out, PACKET_SEQUENCE_ID, sequence->id);
	size_t defaults = proto_begin(out, PACKET_DEFAULTS);
	proto_number(out, DEFAULTS_CLOCK_ID, CLOCK_ID_OF_SEQUENCE);
	size_t sample_defaults = proto_begin(out, DEFAULTS_PERF_SAMPLE);
	size_t timebase = proto_begin(out, PERF_DEFAULTS_TIMEBASE);
	proto_string(out, TIMEBASE_NAME, counter);
	proto_end(out, timebase);
	proto_end(out, sample_defaults);
	proto_end(out, defaults);
	proto_end(out, packet);
}

static void say_timeless(uint32_t track_id, uint64_t time_ns, byte_vector *out)
{
	packet_close(out, packet_open_track(out, track_id, "Not times: the samples' order"));
	struct open_packet open = packet_open_event(out, time_ns, track_id, TYPE_INSTANT);
	proto_string(out, TRACK_EVENT_CATEGORY, "notice");
	proto_string(out, TRACK_EVENT_NAME,
		     "The perf script has no times. Its samples stand 1 us apart, in its order.");
	packet_close(out, open);
}

static void put_unless_zero(byte_vector *out, unsigned int field, uint64_t value)
{
	if (value)
		proto_number(out, field, value);
}

static void put_branch(struct interning *interning, const struct branch *branch, byte_vector *out)
{
	size_t message = proto_begin(out, SAMPLED_BRANCH);
	proto_number(out, BRANCH_FROM, branch->from);
	proto_number(out, BRANCH_TO, branch->to);
	put_unless_zero(out, BRANCH_CYCLES, branch->cycles);
	put_unless_zero(out, BRANCH_IS_MISPREDICTED, branch->is_mispredicted);
	put_unless_zero(out, BRANCH_IS_PREDICTED, branch->is_predicted);
	put_unless_zero(out, BRANCH_IS_IN_TRANSACTION, branch->is_in_transaction);
	put_unless_zero(out, BRANCH_IS_ABORT, branch->is_abort);
	put_unless_zero(out, BRANCH_IS_NOT_TAKEN, branch->is_not_taken);
	if (branch->more_fields)
		proto_string(out, BRANCH_MORE_FIELDS, branch->more_fields);
	if (branch->from_frame)
		proto_number(out, BRANCH_FROM_FRAME_IID,
			     intern_frame(interning, branch->from_frame));
	if (branch->to_frame)
		proto_number(out, BRANCH_TO_FRAME_IID, intern_frame(interning, branch->to_frame));
	proto_end(out, message);
}

static void put_record(struct interning *interning, const struct cpu_sample *sample,
		       byte_vector *out)
{
	put_unless_zero(out, SAMPLED_PERIOD, sample->period_ns);
	put_unless_zero(out, SAMPLED_LACKS_STACK, !sample->stack);
	if (sample->chain)
		proto_number(out, SAMPLED_CHAIN_IID, intern_stack(interning, sample->chain));
	put_unless_zero(out, SAMPLED_LACKS_CPU, sample->cpu < 0);
	put_unless_zero(out, SAMPLED_IS_FROM_PERF, sample->is_from_perf);
	put_unless_zero(out, SAMPLED_LACKS_TIME, sample->lacks_time);
	put_unless_zero(out, SAMPLED_LACKS_CALLERS, sample->lacks_callers);
	put_unless_zero(out, SAMPLED_IS_REPEAT, sample->is_repeat);
	if (sample->event_name)
		proto_string(out, SAMPLED_EVENT_NAME, sample->event_name);
	put_unless_zero(out, SAMPLED_EVENT_COUNT, sample->event_count);
	for (size_t i = 0; i < sample->branch_count; i++)
		put_branch(interning, &sample->branches[i], out);
}

void sample_tracks_put(struct sample_tracks *tracks, uint32_t *last_sequence_id, uint64_t time_ns,
		       const struct cpu_sample *sample, byte_vector *out)
{
	if (sample->lacks_time && !tracks->has_said_timeless)
		say_timeless(++*last_sequence_id, time_ns, out);
	tracks->has_said_timeless |= sample->lacks_time;
	const char *counter = counter_of(tracks, sample);
	struct sample_track *track = track_of(tracks, counter, last_sequence_id);
	struct sequence *sequence = &track->sequence;
	struct interning *interning = &sequence->interning;
	if (interning->ids.count > MAX_INTERNED / tracks->by_counter.count)
		interning_deinit(interning);
	if (!interning->ids.count) {
		sequence_restart(sequence, time_ns, out);
		if (counter)
			name_counter(sequence, counter, out);
	}
	unsigned int cpu = known_cpu(sample->cpu);
	uint64_t total = hashmap_get_number(&track->totals, cpu);
	total += !counter ? sample->period_ns : counter == plain_count ? 1 : sample->event_count;
	if (total)
		hashmap_put_number(&track->totals, cpu, total);

	/* Without one, a flame graph would leave it out. */
	static const struct stack unknown = { .hash = 1, .cut = "the stack is not known" };
	uint64_t stack_id = intern_stack(interning, sample->stack ? sample->stack : &unknown);
	struct open_packet open = sequence_open(sequence, time_ns, PACKET_PERF_SAMPLE, out);
	proto_number(out, PERF_CPU, cpu);
	proto_number(out, PERF_PID, sample->pid);
	proto_number(out, PERF_TID, sample->tid);
	proto_number(out, PERF_CALLSTACK_IID, stack_id);
	proto_number(out, PERF_MODE, sample->is_in_kernel ? MODE_KERNEL : MODE_USER);
	proto_number(out, PERF_TIMEBASE_COUNT, total);
	size_t content = record_follow_payload(&open.payload, RECORD_OF_SAMPLE, out);
	put_record(interning, sample, out);
	proto_end(out, content);
	sequence_close(sequence, open, out);
}
