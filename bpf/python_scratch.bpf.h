/* A thread's memory for walking Python frames. See stack_scratch.bpf.h for why it is like this. */
#pragma once

#include "stack_scratch.bpf.h"

enum {
	FRAME_WINDOW_WORDS = 384,
	/* The fields in use lie within these. */
	FRAME_BYTES = 112,
	CODE_WORDS = 20,
};

/* Reads are most of the cost, and a long one costs little more than a short one. */
struct frame_window {
	__u64 start, bytes;
	__u64 frame;
	__u64 words[FRAME_WINDOW_WORDS];
};

struct python_chunk_record {
	struct record_header header;
	struct python_chunk chunk;
	__u64 words[PYTHON_CHUNK_BYTES / 8];
};

struct python_scratch {
	__u64 salt, now_ns, stack_pointer;
	__u64 thread_state; /* Kept from call to call. */
	__u64 interpreter;
	__u64 frame, earlier_frame;
	__u64 count;
	__u64 calls; /* Of the interpreter's loop. */
	__u64 code_id;
	__u64 code[CODE_WORDS];
	struct frame_window frames;
	struct python_chunk_record record;
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct python_scratch);
} python_scratches SEC(".maps");

static __always_inline bool frame_window_read(struct frame_window *window, __u64 start, __u64 end)
{
	__u64 size = AT_MOST(end - start, sizeof(window->words));
	bool loaded = !bpf_probe_read_user(window->words, size, (void *)start);
	window->start = start;
	window->bytes = loaded ? size : 0;
	return loaded;
}

/* From 3.11 a frame's callers mostly lie just below it, so those on its page come along. */
static __always_inline bool frame_window_fetch(struct frame_window *window, __u64 frame,
					       bool expects_callers)
{
	__u64 start = frame, end = frame + FRAME_BYTES;
	window->frame = frame;
	if (UNLIKELY(frame & 7 || end < frame))
		return false;
	if (frame >= window->start && end <= window->start + window->bytes)
		return true;
	if (expects_callers)
		start -= AT_MOST(frame & (PAGE_BYTES - 1), sizeof(window->words) - FRAME_BYTES);
	/* A short frame may end where readable memory does. */
	return frame_window_read(window, start, end) ||
	       (page_end(frame) < end && frame_window_read(window, frame, page_end(frame)));
}

/* Of the frame that was fetched last. */
static __always_inline __u64 frame_field(const struct frame_window *window, __u64 offset)
{
	return window->words[AT_MOST((window->frame + offset - window->start) / 8,
				     FRAME_WINDOW_WORDS - 1)];
}

static __always_inline __u32 frame_small_field(const struct frame_window *window, __u64 offset)
{
	return frame_field(window, offset) >> (offset & 7) * 8;
}
