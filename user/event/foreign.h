/*
 * What another profiler recorded, as it named and measured it. The rules of event.h hold for these
 * events too. They come in order of time, and the slices of one track nest.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It ends in a NUL, and holds no other. */
struct hashed_text {
	const char *text;
	size_t size;
	uint64_t hash; /* hash_bytes(text, size, 0) */
};

enum value_kind {
	VALUE_INTEGER,
	VALUE_UNSIGNED, /* Over INT64_MAX. */
	VALUE_REAL,
	VALUE_BOOL, /* In `integer`. */
	VALUE_TEXT,
	VALUE_JSON, /* An array, an object or null: valid JSON in `text`, without blanks. */
};

struct foreign_arg {
	struct hashed_text name;
	enum value_kind kind;
	union {
		int64_t integer;
		uint64_t unsigned_integer;
		double real;
		struct hashed_text text;
	};
};

/* Their order means nothing, and a Perfetto trace does not keep it. */
struct foreign_args {
	const struct foreign_arg *items;
	size_t count;
};

enum foreign_track_kind {
	TRACK_OF_THREAD,
	TRACK_OF_STREAM, /* Slices beside a stream's work, such as annotations and waits. */
	TRACK_OF_COUNTER,
	TRACK_OF_NO_THREAD, /* Its owner has a name and no number, such as the profiler's own. */
};

/* Comes before the first event on it. */
struct foreign_track {
	uint32_t id; /* From 1. */
	enum foreign_track_kind kind;
	int pid;	 /* 0 if it belongs to no process. A stream's is that which uses it. */
	int64_t tid;	 /* Of a thread. Some profilers write a pthread_t. */
	int device;	 /* Of a stream or a counter; or NO_DEVICE. */
	uint64_t stream; /* Of a stream. */
	/* Slices that overlap without nesting take further tracks, which differ in this and `id`.
	 */
	unsigned int lane;
	const char *name, *process_name; /* Or "". */
	bool counts_bytes;
};

/* One end of an arrow between two slices. */
struct foreign_flow {
	uint64_t id;	      /* Unique in the trace, and under 1 << 61. */
	const char *category; /* Such as "fwdbwd". Constant. */
	bool is_last;
};

/* An end has only the track, and any arguments and flows that its begin lacked. */
struct foreign_slice {
	uint32_t track;
	struct hashed_text category, name;
	struct foreign_args args;
	const struct foreign_flow *flows;
	size_t flow_count;
	uint64_t work; /* The id of the work that it submitted, or 0. */
};

/* A kernel, copy or fill. Those of a stream may overlap. */
struct foreign_work {
	uint64_t id; /* Not 0. The parts of one submission share it. */
	int pid, device;
	uint64_t stream, duration_ns;
	struct hashed_text category, name;
	struct foreign_args args;
};

struct foreign_counter {
	uint32_t track;
	double value;
};

/* What the file says of itself, by its own keys. It comes once, right after EVENT_START. */
struct foreign_facts {
	const char *format; /* "kineto". Constant. */
	struct foreign_args facts;
};
