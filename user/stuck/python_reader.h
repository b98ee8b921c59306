/* Walks another process's Python frames from outside, into the words that BPF would send. */
#pragma once

#include "python/codes.h"
#include "stuck/process_view.h"

struct python_frames {
	VECTOR(uint64_t) words;
	enum stack_end end;
};

struct python_thread {
	uint64_t pthread, state;
};

/* With a zeroed layout, it finds no frames. */
struct python_reader {
	struct process_view *view;
	struct python_layout layout;
	struct python_codes *codes;
	VECTOR(struct python_thread) threads;
};

void python_reader_deinit(struct python_reader *reader);

/* `mapping` is one of a supported interpreter. */
void python_reader_start(struct python_reader *reader, const struct mapping *mapping);
/* Replaces the words. A thread that runs no Python has none. */
void python_reader_walk(struct python_reader *reader, uint64_t thread_pointer,
			struct python_frames *frames);
