/* A thread's memory for walking Python frames. See stack_scratch.bpf.h for why it is like this. */
#pragma once

#include "stack_scratch.bpf.h"

enum {
	FRAME_WINDOW_BYTES = 3072,
	/* The fields in use lie within these. */
	FRAME_BYTES = 112,
	CODE_WORDS = 20,
};

/* Reads are most of the cost, and a long one costs little more than a short one. */
struct frame_window {
	__u64 start, bytes;
	char frames[FRAME_WINDOW_BYTES];
	/* A frame without neighbours goes here, and leaves the window to its callers. */
	__u64 lone_frame[FRAME_BYTES / 8];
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
	__u64 count, upward_links;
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

/* Returns NULL unless all of the frame is there. */
static __always_inline const char *frame_window_find(const struct frame_window *window, __u64 frame)
{
	__u64 offset = frame - window->start;
	if (offset >= window->bytes || offset + FRAME_BYTES > window->bytes || offset & 7)
		return NULL;
	return window->frames + AT_MOST(offset, FRAME_WINDOW_BYTES - FRAME_BYTES);
}

/* Not inlined, because a chain of BPF functions has 512 bytes of stack for all of them. */
__noinline int read_lone_frame(struct frame_window *window, __u64 frame)
{
	__u64 words[FRAME_BYTES / 8], rest_of_page = page_end(frame) - frame;
	/* A short frame may end where readable memory does. */
	if (!window ||
	    (UNLIKELY(bpf_probe_read_user(words, FRAME_BYTES, (void *)frame)) &&
	     bpf_probe_read_user(words, AT_MOST(rest_of_page, FRAME_BYTES), (void *)frame)))
		return false;
	__builtin_memcpy(window->lone_frame, words, FRAME_BYTES);
	return true;
}

/* From 3.11 a frame's callers mostly lie just below it, so those on its page come along. */
static __always_inline const char *frame_window_fetch(struct frame_window *window, __u64 frame,
						      bool expects_callers)
{
	const char *copy = frame_window_find(window, frame);
	if (copy || UNLIKELY(frame & 7))
		return copy;
	if (expects_callers) {
		__u64 below = AT_MOST(frame & (PAGE_BYTES - 1), FRAME_WINDOW_BYTES - FRAME_BYTES);
		window->start = frame - below;
		window->bytes = below + FRAME_BYTES;
		if (!bpf_probe_read_user(window->frames, below + FRAME_BYTES,
					 (void *)window->start))
			return window->frames + below;
		window->bytes = 0;
	}
	return read_lone_frame(window, frame) ? (const char *)window->lone_frame : NULL;
}

/* The masks are for the verifier. */
static __always_inline __u64 frame_field(const char *frame, __u64 offset)
{
	return *(const __u64 *)(frame + (offset & 0x78));
}

static __always_inline __u32 frame_small_field(const char *frame, __u64 offset)
{
	return *(const __u32 *)(frame + (offset & 0x7c));
}

static __always_inline __u8 frame_byte(const char *frame, __u64 offset)
{
	return frame[offset & 0x7f];
}
