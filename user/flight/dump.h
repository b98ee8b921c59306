/* Writes an excerpt of the history as one whole trace, on a thread of its own. */
#pragma once

#include <pthread.h>

#include "flight/history.h"
#include "formats/perfetto/batch_writer.h"

/* It becomes a warning in the trace. The text is valid UTF-8. */
struct remark {
	uint64_t time_ns;
	char *text;
};
typedef VECTOR(struct remark) remark_vector;

void remarks_deinit(remark_vector *remarks);

/* It owns what it points to. Between dump_start and dump_is_over, it is the thread's. */
struct dump {
	struct excerpt excerpt;
	enum compression compression;
	uint64_t wanted_ns; /* Where it should begin. */
	uint64_t begin_ns, end_ns;
	uint64_t delivered_ns; /* Calls after this may be missing. */
	remark_vector remarks;
	byte_vector answer; /* What `stuck` says, as JSON; or empty. */

	/* Of each attempt. */
	struct output_file *file;	 /* NULL if there is only an answer. */
	struct output_file *answer_file; /* Or NULL. It is written, but not committed. */
	uint64_t max_bytes;
	uint64_t skipped_bytes; /* Of the excerpt. */
	struct error *failure, *answer_failure;
	bool was_too_large; /* Then it is ready for an attempt with less. */
	uint64_t calls;
	pthread_t thread;
};

/* Not while its thread runs. */
void dump_deinit(struct dump *dump);

/* The files are committed if all goes well. */
struct error *dump_start(struct dump *dump);
bool dump_is_over(struct dump *dump, bool waits);
