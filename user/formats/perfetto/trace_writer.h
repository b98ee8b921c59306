/* The sink that writes a Perfetto trace. docs/trace-format.md describes what it writes. */
#pragma once

#include "event/event.h"
#include "formats/perfetto/batch_writer.h"

#define FORMAT_ATTRIBUTE "gpuobs.format"

enum { FORMAT_VERSION = 1, MIN_TRACE_BYTES = 8 << 10 };

struct trace_writer;

/* Writes the head of the trace at once. The file must outlive the writer. */
struct error *trace_writer_create(struct output_file *file, enum compression compression,
				  uint64_t max_bytes, struct trace_writer **writer_out);
/* For events from files. It compresses harder, and the head has the clocks of their EVENT_START. */
struct trace_writer *trace_writer_create_headless(struct output_file *file,
						  enum compression compression);
void trace_writer_put_head(struct trace_writer *writer, const struct event *start);
/*
 * Starts a file, before its writer is created, with the name that it will have. That part is never
 * compressed, so a look at the first bytes tells the file from a copy or another trace.
 */
struct error *trace_writer_put_own_name(struct output_file *file, const char *name);
void trace_writer_destroy(struct trace_writer *writer);

void trace_writer_add(struct trace_writer *writer, const struct event *event);
/* `text` is valid UTF-8. */
void trace_writer_add_warning(struct trace_writer *writer, uint64_t time_ns, const char *text);
void trace_writer_flush(struct trace_writer *writer);

/* For one that adds packets of its own. Sequences and tracks take their ids from one series. */
struct batch_writer *trace_writer_batches(struct trace_writer *writer);
uint32_t *trace_writer_last_id(struct trace_writer *writer);
uint64_t trace_writer_thread_uuid(struct trace_writer *writer, int tid);
void trace_writer_flush_if_due(struct trace_writer *writer);

/* How many it was given. */
uint64_t trace_writer_calls(const struct trace_writer *writer);
/* How many more bytes the file may get. */
uint64_t trace_writer_room(const struct trace_writer *writer);
/* True once a write has failed, or there is only room left to finish the trace. */
bool trace_writer_is_done(const struct trace_writer *writer);
/* Flushes, and returns the first write that failed. Calls that missed the file are counted. */
struct error *trace_writer_finish(struct trace_writer *writer, uint64_t *unwritten_calls_out);
