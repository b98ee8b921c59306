/*
 * The source that reads a trace of gpuobs back into events, in bounded memory.
 *
 * They come in the file's order, after one EVENT_START and before one EVENT_END. Texts that event.h
 * calls constant are equal exactly if their addresses are, and last as long as the program. Equal
 * stacks and kernels have equal hashes. A call's `replayed` has only `runs` or `unknown_because`,
 * and the kernels that the trace lists.
 */
#pragma once

#include "base/error.h"
#include "event/event.h"

struct trace_reading {
	uint64_t format;
	uint64_t cut_bytes; /* After the last whole packet. */
	bool lacks_end;	    /* The trace should say when the recording ended, and does not. */
};

struct error *trace_reader_read(const char *path, const struct sink *sink,
				struct trace_reading *reading_out);
