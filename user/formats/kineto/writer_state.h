/* What the files of the Kineto writer share. */
#pragma once

#include "base/hashmap.h"
#include "base/json_writer.h"
#include "formats/kineto/writer.h"

/* An event is a line that starts with its comma. That of a slice needs its end. */
struct unended_slice {
	uint64_t start_ns;
	byte_vector line;      /* Up to its last argument. */
	byte_vector followers; /* Its flows, and slices inside it with the same start. */
	uint64_t work;
	uint32_t known_numbers; /* The arguments that its line has. */
	bool is_call;
};

struct written_track {
	byte_vector place; /* "pid":1,"tid":2 */
	char *name;	   /* Of a counter; or NULL. */
	int pid;
	bool has_no_thread;
	struct {
		struct unended_slice
			*items; /* The outermost first. Buffers past `count` are kept. */
		size_t count, capacity;
	} open;
};

struct written_device {
	char *name; /* Or NULL. */
	uint64_t memory_bytes;
	bool is_named;
};

enum omission {
	OMITTED_OFF_CPU,
	OMITTED_SAMPLES,
	OMITTED_JOBS,
	OMITTED_TRACEPOINTS,
	OMITTED_ESTIMATES,
	OMITTED_STACKS,
	OMITTED_FACTS,
	OMISSIONS,
};

struct kineto_writer {
	struct output *output;
	byte_vector out;
	byte_vector place; /* For the event at hand. */
	bool has_head, is_foreign, is_merged;
	uint64_t start_ns, epoch_ns;
	char *host;

	byte_vector facts;	  /* Foreign ones that wait for the head or the tail. */
	struct hashmap fact_keys; /* Those that are taken. */
	struct hashmap ranks;
	int64_t first_rank;
	struct hashmap calling_processes;
	struct hashmap labelled_ranks, collective_ranks; /* By pid, one more than the rank. */
	uint64_t world_size;				 /* Of the largest communicator. */

	struct hashmap own_tracks, foreign_tracks, gaps; /* Of written_track. */
	struct hashmap names; /* The hash of what a process or thread was last called. */
	struct hashmap streams, taken_streams, callers;
	struct written_device *devices[MAX_DEVICES];

	uint64_t unlinked_calls, untimed_calls, work, foreign_work, hiding_gaps, omitted[OMISSIONS];
	struct losses losses;
};

/* writer_lines.c */
void json_add_microseconds(byte_vector *out, const char *name, uint64_t time_ns);
/* It reads back as the same double. */
void json_add_real(byte_vector *out, const char *name, double value);
/* Starts an event's line, and leaves it open. `category` may be NULL. */
void line_open(byte_vector *out, const char *phase, const char *category, const char *name,
	       const byte_vector *place, uint64_t time_ns);
void line_put_flow(byte_vector *out, const char *category, uint64_t id, bool is_last,
		   const byte_vector *place, uint64_t time_ns);
void place_set(byte_vector *place, int64_t pid, int64_t tid);
/* Without a pid, the process goes by its name too. */
void place_set_named(byte_vector *place, int pid, const char *process, const char *thread);
/* `what` is such as "thread_name". It is written only if it has changed. */
void writer_put_name(struct kineto_writer *writer, const byte_vector *place, const char *what,
		     const char *name);

struct written_track *track_find(struct hashmap *tracks, uint64_t key);
void track_destroy(struct written_track *track);
/* Add its arguments to the result's line. */
struct unended_slice *track_begin(struct written_track *track, const char *category,
				  const char *name, uint64_t start_ns);
/* The innermost one that had begun by then; or NULL. */
struct unended_slice *track_ending(const struct written_track *track, uint64_t end_ns);
void track_end(struct written_track *track, struct unended_slice *slice, uint64_t end_ns,
	       byte_vector *out);

/* writer_calls.c */
void writer_put_thread(struct kineto_writer *writer, const struct event *event);
void writer_put_call(struct kineto_writer *writer, const struct call *call, bool is_instant);
void writer_end_call(struct kineto_writer *writer, const struct call_end *end, uint64_t time_ns);
void writer_end_track(struct kineto_writer *writer, struct written_track *track, uint64_t time_ns);
void writer_put_work(struct kineto_writer *writer, const struct device_work *work,
		     uint64_t start_ns);

/* writer_devices.c */
void writer_name_device(struct kineto_writer *writer, int device);
void writer_put_device_event(struct kineto_writer *writer, const struct event *event);

/* writer_foreign.c */
void writer_put_foreign(struct kineto_writer *writer, const struct event *event);

/* writer.c */
void writer_note_rank(struct kineto_writer *writer, int64_t rank);
/* False if the file has that key already. */
bool writer_take_key(struct kineto_writer *writer, const char *key);
