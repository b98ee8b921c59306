/*
 * The source that reads a trace of gpuobs back into events, in bounded memory.
 *
 * They come in the file's order, after one EVENT_START and before one EVENT_END. Texts that event.h
 * calls constant are equal exactly if their addresses are, and last as long as the program. Equal
 * stacks and kernels have equal hashes. A call's `replayed` has only `capture`, and `runs` with the
 * kernels or else `unknown_because`. Those kernels have full names only if their capture is in the
 * trace. Its `parts` have only `capture`, and last for the event. Own tracks, foreign tracks, gaps
 * and jobs' spans have new ids. An EVENT_CALL_END has a begin that is not later, and each device is
 * under MAX_DEVICES.
 */
#pragma once

#include "base/error.h"
#include "event/event.h"
#include "formats/input.h"

enum { MAX_READ_WARNINGS = 16 };

/* Its texts are constant. */
struct trace_reading {
	uint64_t format;
	uint64_t cut_bytes; /* After the last whole packet. */
	bool lacks_end;	    /* The trace should say when the recording ended, and does not. */
	bool lacks_start;   /* The start is when the file was made, and says nothing else. */
	const char *damage; /* A line that names the file, and why the rest is unread; or NULL. */
	/* The first that `sample` or `sidecar` put into the trace, each once. */
	const char *warnings[MAX_READ_WARNINGS];
	size_t warning_count;
};

/* After an error, the sink has got nothing. */
struct error *trace_reader_read(const char *path, const struct sink *sink,
				struct trace_reading *reading_out);
struct error *trace_reader_read_input(struct input *input, const struct sink *sink,
				      struct trace_reading *reading_out);
