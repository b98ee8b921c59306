/*
 * What the parts of the trace reader share. Each part reads one kind of packet, and returns what is
 * wrong with it, as a constant, or NULL.
 */
#pragma once

#include "base/hashmap.h"
#include "formats/perfetto/fields.h"
#include "formats/perfetto/interned_tables.h"
#include "formats/perfetto/packet_reader.h"
#include "formats/perfetto/read_texts.h"
#include "formats/perfetto/trace_reader.h"

#define UNDEFINED "it uses a name or a stack that it has not defined"
#define OUT_OF_RANGE "a number in it is out of range"

/* About what a small thing in a hash map takes. */
enum { BYTES_PER_ITEM = 256 };
/* The writer keeps far less. Traces without the ends of their threads may come close. */
enum { MAX_KEPT_BYTES = 512 << 20 };

struct open_call {
	uint64_t start_ns;
	const char *function, *api;
};

struct read_sequence {
	uint64_t id;
	bool has_clock; /* Its timestamps are deltas. */
	uint64_t clock_ns;
	struct foreign_tables *foreign; /* NULL unless it holds foreign events. */
	int pid, tid;			/* Of its track; 0 if it has none. */
	struct interned_tables tables;
	VECTOR(struct open_call) open;		    /* By their starts. */
	uint64_t running_since_ns, ran_ns, left_ns; /* Of a thread's states. */
};

/* A packet of counters that may only repeat the last values. */
struct held_counters {
	uint64_t time_ns;
	struct counter_values values;
};

struct read_device {
	uint64_t info_hash;
	double last_values[DEVICE_COUNTER_KINDS];
	uint64_t known_counters;
	struct held_counters held;
};

enum { FORESEEN_CALLS = 4 };

struct foresight {
	struct foreseen_call {
		const struct read_sequence *sequence; /* NULL for no call. */
		uint64_t name_id, stack_id;
	} calls[FORESEEN_CALLS];
	size_t count;
};

struct foreign_reading {
	struct hashmap tracks, queues; /* By their uuids and ids. */
	VECTOR(struct foreign_arg) args;
	VECTOR(struct foreign_flow) flows;
	struct hashed_text no_text;
};

struct trace_reader {
	const struct sink *sink;
	struct trace_reading *reading;
	uint64_t time_ns;   /* Of the packet at hand, or else of an earlier one. */
	uint64_t latest_ns; /* Of all events so far. */
	int64_t raw_lag_ns; /* See struct work_period. */
	size_t bytes;	    /* About what all that is kept takes. */

	struct hashmap sequences;
	struct hashmap processes;	 /* The latest thread_info of each. */
	struct hashmap lanes;		 /* The gap or job that is open on each. */
	struct hashmap process_counters; /* By their tracks. */
	struct hashmap counter_after;	 /* By a series's id. */
	struct hashmap captures;	 /* Their graphs. */
	size_t captured_bytes;
	struct hashmap timelines;
	struct read_device *devices[MAX_DEVICES];
	int_vector holding_devices;
	uint64_t last_span;
	struct foresight foresight;
	struct foreign_reading foreign;
	struct call call;
	struct call_end end;
	struct device_work work;
	const char *work_apis[2]; /* By the lowest bit of a context's id. */
};

static inline void reader_emit(struct trace_reader *reader, struct event event)
{
	reader->latest_ns = MAX(reader->latest_ns, event.time_ns);
	sink_emit(reader->sink, event);
}

static inline const char *interned_constant(struct interned *entry)
{
	if (!entry->constant)
		entry->constant = read_constant(entry->text);
	return entry->constant;
}

/* Also true for the id 0, which gives NULL. */
static inline bool reader_find_stack(const struct read_sequence *sequence, uint64_t id,
				     const struct stack **stack_out)
{
	const struct interned *entry = interned_find(&sequence->tables, INTERNED_CALLSTACKS, id);
	*stack_out = entry ? entry->stack : NULL;
	return entry || !id;
}

/* Times and durations stay below this, so that a sink can add and subtract them. */
#define MAX_READ_NS (1ULL << 62)
/* And values below this, so that they fit an integer. */
#define MAX_READ_VALUE 0x1p62

/* trace_reader.c */
struct read_sequence *reader_sequence(struct trace_reader *reader, uint64_t id);

/* read_calls.c */
const char *read_call(struct trace_reader *reader, struct read_sequence *sequence,
		      struct proto_span event);

/* read_ahead.c */
void read_ahead(struct trace_reader *reader, const struct packet *packet);

/* read_graphs.c. Both give a reference. */
struct graph *read_captured_graph(struct trace_reader *reader, uint64_t capture);
struct graph *read_replayed_graph(struct trace_reader *reader, uint64_t capture, uint64_t runs,
				  struct interned *description);
/* Gives `graph` an empty part for each flow of the event that neither it nor `own` stands for. */
void read_graph_parts(struct graph *graph, const struct graph *own, struct proto_span event);
void read_graph_parts_forget(struct graph *graph);
void read_graphs_forget(struct trace_reader *reader);

/* read_tracks.c */
const char *read_track(struct trace_reader *reader, const struct packet *packet);
const char *read_plain_event(struct trace_reader *reader, struct proto_span event);
void read_tracks_forget(struct trace_reader *reader);

/* read_devices.c */
const char *read_device_list(struct trace_reader *reader, struct proto_span list);
const char *read_counters(struct trace_reader *reader, struct proto_span counters);
/* Gives the sink the counters that were held back, or drops those that only repeat. */
void read_counters_settle(struct trace_reader *reader, bool is_end);
const char *read_device_error(struct trace_reader *reader, struct proto_span log);
const char *read_ftrace(struct trace_reader *reader, struct proto_span bundle);
const char *read_device_work(struct trace_reader *reader, struct read_sequence *sequence,
			     struct proto_span stage);

/* read_foreign.c */
void read_foreign_begin(struct trace_reader *reader, struct read_sequence *sequence);
const char *read_foreign(struct trace_reader *reader, struct read_sequence *sequence,
			 const struct packet *packet);
/* Accepts any sequence. */
void read_foreign_end(struct trace_reader *reader, struct read_sequence *sequence);
void read_foreign_forget(struct trace_reader *reader);

/* read_host.c */
void read_task_state(const struct trace_reader *reader, struct read_sequence *sequence,
		     struct proto_span state);
const char *read_host_record(struct trace_reader *reader, struct read_sequence *sequence,
			     const struct packet *packet, const struct proto_field *record);
