#include "formats/perfetto/host_tracks.h"

#include "formats/folded.h"
#include "formats/perfetto/records.h"

enum {
	/* For all threads together. Few, since a reader keeps each stack's text. */
	MAX_OFF_CPU_INTERNED = 1 << 14,
	MAX_FRAME_CHARACTERS = 160,
	IDLE_TID = 0,
	/* What put_unknown takes. */
	UNKNOWN_NS = 2,
	MAX_REMEMBERED = 1 << 16,
};

static const char category[] = "off_cpu";

struct host_thread {
	int tid;
	char *name;		  /* NULL if the thread has not been described. */
	struct sequence sequence; /* Its id is 0 before the first interval. */
	uint64_t state_ns;	  /* Of the last state that was written. */
	uint64_t state_end_ns;	  /* Of that state, while the end is not written; otherwise 0. */
	int next_cpu;
};

static void destroy_thread(struct host_thread *thread)
{
	interning_deinit(&thread->sequence.interning);
	free(thread->name);
	free(thread);
}

void host_tracks_deinit(struct host_tracks *tracks)
{
	hashmap_for_each(entry, &tracks->threads)
		destroy_thread(entry->value);
	hashmap_deinit(&tracks->threads);
	sample_tracks_deinit(&tracks->samples);
	cpu_moments_deinit(&tracks->run_starts);
	hashmap_deinit(&tracks->ended_state_ns);
}

static struct host_thread *thread_of(struct host_tracks *tracks, int tid)
{
	struct host_thread *thread = hashmap_get(&tracks->threads, tid);
	if (!thread) {
		thread = NEW(struct host_thread);
		thread->tid = tid;
		thread->state_ns = hashmap_get_number(&tracks->ended_state_ns, tid);
		hashmap_put(&tracks->threads, tid, thread);
	}
	return thread;
}

void host_tracks_name_thread(struct host_tracks *tracks, const struct thread_info *thread)
{
	struct host_thread *named = thread_of(tracks, thread->tid);
	free(named->name);
	named->name = must_strdup(thread->name);
}

/* For a packet that may intern nothing else, and would then start its sequence afresh. */
static struct open_packet open_packet(struct sequence *sequence, uint64_t time_ns,
				      unsigned int payload_field, byte_vector *out)
{
	struct open_packet open = sequence_open(sequence, time_ns, payload_field, out);
	intern_constant(&sequence->interning, INTERNED_CATEGORIES, category);
	return open;
}

static void put_state(struct host_thread *thread, uint64_t time_ns, int tid, int cpu,
		      unsigned int state, byte_vector *out)
{
	struct open_packet open = open_packet(&thread->sequence, time_ns, PACKET_TASK_STATE, out);
	proto_number(out, TASK_CPU, known_cpu(cpu));
	proto_number(out, TASK_TID, tid);
	proto_number(out, TASK_STATE, state);
	sequence_close(&thread->sequence, open, out);
	thread->state_ns = time_ns;
}

/*
 * A state lasts until the next, and there is no packet for an unknown one. But Perfetto forgets the
 * state of a running thread when another starts on its CPU. So the idle task does, for no time.
 */
static void put_unknown(struct host_tracks *tracks, struct host_thread *thread, byte_vector *out)
{
	if (!thread->state_end_ns)
		return;
	uint64_t end_ns = cpu_moments_take(&tracks->run_starts, known_cpu(thread->next_cpu),
					   thread->state_end_ns, UNKNOWN_NS);
	put_state(thread, end_ns, thread->tid, thread->next_cpu, STATE_RUNNING, out);
	put_state(thread, end_ns + 1, IDLE_TID, thread->next_cpu, STATE_RUNNING, out);
	put_state(thread, end_ns + 1, IDLE_TID, thread->next_cpu, STATE_RUNNABLE, out);
	thread->state_end_ns = 0;
}

/* Perfetto takes two states of a thread at one time for an error. */
static void put_states(struct host_tracks *tracks, struct host_thread *thread, uint64_t start_ns,
		       const struct off_cpu *interval, byte_vector *out)
{
	uint64_t run_ns = start_ns - MIN(interval->ran_ns, start_ns);
	if (run_ns > thread->state_end_ns + UNKNOWN_NS)
		put_unknown(tracks, thread, out);
	run_ns = MAX(run_ns, MAX(thread->state_end_ns, thread->state_ns + 1));
	if (run_ns < start_ns)
		run_ns = cpu_moments_take(&tracks->run_starts, known_cpu(interval->cpu), run_ns, 1);
	if (run_ns < start_ns)
		put_state(thread, run_ns, thread->tid, interval->cpu, STATE_RUNNING, out);

	unsigned int state = interval->reason <= OFF_CPU_QUOTA	? STATE_RUNNABLE
			     : interval->reason == OFF_CPU_DISK ? STATE_UNINTERRUPTIBLE
								: STATE_SLEEPING;
	put_state(thread, MAX(start_ns, thread->state_ns + 1), thread->tid, interval->cpu, state,
		  out);
	thread->state_end_ns = MAX(start_ns + interval->duration_ns, thread->state_ns + 1);
	thread->next_cpu = interval->next_cpu;
}

static void annotate(struct interning *interning, const char *name, unsigned int field,
		     uint64_t value, byte_vector *out)
{
	size_t annotation = proto_begin(out, TRACK_EVENT_ANNOTATION);
	proto_number(out, ANNOTATION_NAME_IID,
		     intern_constant(interning, INTERNED_ANNOTATION_NAMES, name));
	proto_number(out, field, value);
	proto_end(out, annotation);
}

/* As text, because SQL on the slices' own stacks takes each of those for a call's. */
static uint64_t intern_stack_text(struct interning *interning, const struct stack *stack)
{
	uint64_t id = interning_find(interning, INTERNED_ANNOTATION_STRINGS, stack->hash);
	if (id)
		return id;
	byte_vector text = { 0 };
	folded_append_whole(&text, stack, MAX_FRAME_CHARACTERS);
	text.count -= text.count > 0;
	vector_push(&text, '\0');
	id = intern_keyed_text(interning, INTERNED_ANNOTATION_STRINGS, stack->hash, text.items);
	vector_deinit(&text);
	return id;
}

static void begin_slice(struct sequence *sequence, uint64_t time_ns, const struct off_cpu *interval,
			byte_vector *out)
{
	struct interning *interning = &sequence->interning;
	struct open_packet open = sequence_open(sequence, time_ns, PACKET_TRACK_EVENT, out);
	proto_number(out, TRACK_EVENT_TYPE, TYPE_SLICE_BEGIN);
	proto_number(out, TRACK_EVENT_TRACK_UUID, OFF_CPU_TRACK_UUID(sequence->id));
	proto_number(out, TRACK_EVENT_CATEGORY_IID,
		     intern_constant(interning, INTERNED_CATEGORIES, category));
	proto_number(out, TRACK_EVENT_NAME_IID,
		     intern_constant(interning, INTERNED_EVENT_NAMES,
				     off_cpu_reason_name(interval->reason)));
	annotate(interning, "tid", ANNOTATION_INT, interval->tid, out);
	if (interval->taker != TAKER_UNKNOWN)
		annotate(interning, "taken_by", ANNOTATION_STRING_IID,
			 intern_constant(interning, INTERNED_ANNOTATION_STRINGS,
					 cpu_taker_name(interval->taker)),
			 out);
	if (interval->stack)
		annotate(interning, "stack", ANNOTATION_STRING_IID,
			 intern_stack_text(interning, interval->stack), out);
	sequence_close(sequence, open, out);
}

static void end_slice(struct sequence *sequence, uint64_t time_ns, const struct off_cpu *interval,
		      byte_vector *out)
{
	struct open_packet open = sequence_open(sequence, time_ns, PACKET_TRACK_EVENT, out);
	proto_number(out, TRACK_EVENT_TYPE, TYPE_SLICE_END);
	proto_number(out, TRACK_EVENT_TRACK_UUID, OFF_CPU_TRACK_UUID(sequence->id));
	size_t content = record_follow_payload(&open.payload, RECORD_OF_OFF_CPU, out);
	proto_number(out, AWAY_PID, interval->pid);
	proto_number(out, AWAY_TID, interval->tid);
	proto_number(out, AWAY_CPU, known_cpu(interval->cpu));
	proto_number(out, AWAY_REASON, interval->reason);
	proto_number(out, AWAY_TAKER, interval->taker);
	if (interval->stack)
		proto_number(out, AWAY_CALLSTACK_IID,
			     intern_stack(&sequence->interning, interval->stack));
	proto_end(out, content);
	sequence_close(sequence, open, out);
}

void host_tracks_put_off_cpu(struct host_tracks *tracks, uint64_t time_ns,
			     const struct off_cpu *interval, byte_vector *out)
{
	struct host_thread *thread = thread_of(tracks, interval->tid);
	if (!thread->sequence.id) {
		thread->sequence.id = ++*tracks->last_sequence_id;
		tracks->off_cpu_tracks++;
		AUTO_FREE char *name = must_format(
			"%s %d off CPU", thread->name ? thread->name : "thread", thread->tid);
		struct open_packet open =
			packet_open_track(out, OFF_CPU_TRACK_UUID(thread->sequence.id), name);
		if (thread->name)
			proto_number(out, TRACK_PARENT_UUID, PROCESS_TRACK_UUID(interval->pid));
		packet_close(out, open);
	}
	put_states(tracks, thread, time_ns, interval, out);
	begin_slice(&thread->sequence, time_ns, interval, out);
	end_slice(&thread->sequence, time_ns + interval->duration_ns, interval, out);
}

void host_tracks_end_thread(struct host_tracks *tracks, int tid, uint64_t time_ns, byte_vector *out)
{
	struct host_thread *thread = hashmap_remove(&tracks->threads, tid);
	if (!thread)
		return;
	if (thread->sequence.id) {
		put_unknown(tracks, thread, out);
		if (tracks->ended_state_ns.count >= MAX_REMEMBERED)
			hashmap_deinit(&tracks->ended_state_ns);
		hashmap_put_number(&tracks->ended_state_ns, tid, thread->state_ns);
		record_put_track_end(thread->sequence.id, time_ns, out);
		tracks->off_cpu_tracks--;
	}
	destroy_thread(thread);
}

void host_tracks_settle(struct host_tracks *tracks, byte_vector *out)
{
	if (!tracks->off_cpu_tracks)
		return;
	size_t total = 0;
	hashmap_for_each(entry, &tracks->threads) {
		struct host_thread *thread = entry->value;
		put_unknown(tracks, thread, out);
		total += thread->sequence.interning.ids.count;
	}
	hashmap_for_each(entry, &tracks->threads) {
		struct interning *interning =
			&((struct host_thread *)entry->value)->sequence.interning;
		if (total > MAX_OFF_CPU_INTERNED &&
		    interning->ids.count * tracks->off_cpu_tracks >= total)
			interning_deinit(interning);
	}
}

void host_tracks_put_sample(struct host_tracks *tracks, uint64_t time_ns,
			    const struct cpu_sample *sample, byte_vector *out)
{
	sample_tracks_put(&tracks->samples, tracks->last_sequence_id, time_ns, sample, out);
}
