/*
 * How the events of event/foreign.h lie in a trace, as the writer and the reader both know it. They
 * have a sequence to themselves. docs/trace-format.md describes it.
 */
#pragma once

/* The recorder's ids have neither bit. */
#define FOREIGN_FLOW_BIT (1ULL << 61)
#define FOREIGN_WORK_BIT (1ULL << 63)

/* Perfetto puts it before the name of a slice's argument. Those of work get it from the writer. */
#define ARGUMENT_PREFIX "debug."

/* Further kinds of records.h, and their fields. */
enum {
	RECORD_OF_FOREIGN_SEQUENCE = 32,
	RECORD_OF_FOREIGN_FACTS,
	RECORD_OF_FOREIGN_TRACK,
	RECORD_OF_FOREIGN_FLOWS,

	FACTS_FORMAT = 1, /* And each fact as a TrackEvent has an argument. */
	FLOWS_CATEGORY_IID = 1,

	OWNER_KIND = 1,
	OWNER_PID,
	OWNER_TID,
	OWNER_DEVICE,
	OWNER_STREAM,
	OWNER_LANE,
	OWNER_NAME,
	OWNER_PROCESS_NAME,
	OWNER_COUNTS_BYTES,
};

/* Fields of interned entries that Perfetto skips. */
enum {
	ENTRY_VALUE_KIND = 12, /* Of an argument's name: what its values are. */
	ENTRY_CATEGORY_IID,    /* Of a stage. */
	ENTRY_OWNER,	       /* Of a queue: its process, device and stream. */
};

/* A queue keeps its id from one sequence to the next, or Perfetto would make another track. */
enum { FIRST_QUEUE_IID = 1 << 20 };
