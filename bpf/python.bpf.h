/* Walks the current thread's Python frames. User space merges them with the native ones. */
#pragma once

#include "python_code.bpf.h"

enum {
	/* Thread states and interpreters that one search may look at. */
	MAX_SEARCH_STEPS = 2048,
	FRAME_BYTES = 112,
	/* From 3.11 a frame's callers mostly lie just below it. */
	FRAME_LOOKBACK_BYTES = 1024,
	/* From 3.12, the owner of the frame that marks a call of the interpreter's loop. */
	FIRST_SHIM_OWNER = 3,
	/* From 3.14 a frame keeps flags in its reference to the code. */
	REFERENCE_TAG_MASK = 7,
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_PYTHON_PROCESSES);
	__type(key, __u32);
	__type(value, struct python_layout);
} python_processes SEC(".maps");

/* Sets python.frame, if the state at hand is this thread's and is running something. */
static __always_inline bool try_thread_state(struct stack_scratch *scratch,
					     const struct python_layout *layout, __u64 thread_id)
{
	__u64 state = scratch->python.thread_state;
	if (!state || read_user_word(state + layout->thread_id) != thread_id)
		return false;
	__u64 frame = read_user_word(state + layout->thread_frame);
	if (frame && layout->flags & PYTHON_HAS_CFRAME)
		frame = read_user_word(frame + layout->cframe_frame);
	scratch->python.frame = frame;
	return frame;
}

/* Returns false when the search is over. */
__noinline int try_next_thread_state(struct stack_scratch *scratch,
				     const struct python_layout *layout, __u64 thread_id)
{
	if (!scratch || !layout)
		return false;
	struct python_walk *walk = &scratch->python;
	if (walk->thread_state) {
		walk->thread_state = read_user_word(walk->thread_state + layout->thread_next);
	} else if (walk->interpreter) {
		walk->thread_state = read_user_word(walk->interpreter + layout->interpreter_threads);
		walk->interpreter = read_user_word(walk->interpreter + layout->interpreter_next);
	} else {
		return false;
	}
	return !try_thread_state(scratch, layout, thread_id);
}

/*
 * By the thread's id and not through thread-local storage, whose place depends on the C library and
 * which is empty while the GIL is released.
 */
__noinline int find_top_frame(struct stack_scratch *scratch, const struct python_layout *layout,
			      __u64 thread_id)
{
	if (!scratch || !layout)
		return 0;
	scratch->python.frame = 0;
	if (try_thread_state(scratch, layout, thread_id))
		return 0;
	scratch->python.thread_state = 0;
	scratch->python.interpreter = read_user_word(layout->runtime + layout->runtime_interpreters);
	for (int i = 0; i < MAX_SEARCH_STEPS; i++) {
		if (!try_next_thread_state(scratch, layout, thread_id))
			break;
	}
	return 0;
}

static __always_inline bool load_frame(struct stack_scratch *scratch,
				       const struct python_layout *layout, __u64 frame)
{
	if (frame & 7)
		return false;
	if (window_has(scratch, frame) && window_has(scratch, frame + FRAME_BYTES - 8))
		return true;
	__u64 lookback = layout->minor_version < 11
				 ? 0
				 : AT_MOST(frame & (PAGE_BYTES - 1), FRAME_LOOKBACK_BYTES);
	/* A short frame may end where readable memory does. */
	return window_load(scratch, frame - lookback, frame + FRAME_BYTES) ||
	       (page_end(frame) - frame < FRAME_BYTES &&
		window_load(scratch, frame, page_end(frame)));
}

/* The field is in the lowest bytes of the result. */
static __always_inline __u64 frame_field(const struct stack_scratch *scratch, __u64 offset)
{
	return window_word(scratch, scratch->python.frame + (offset & ~7)) >> (offset & 7) * 8;
}

static __always_inline __u64 position_in(const struct stack_scratch *scratch,
					 const struct python_layout *layout, __u64 code)
{
	__u64 position = frame_field(scratch, layout->frame_position);
	if (layout->minor_version < 11)
		return (__u32)position >> (layout->minor_version == 9);

	__u64 bytecode = code + layout->code_bytecode;
	__u64 copy = layout->frame_copy_index ? (__u32)frame_field(scratch, layout->frame_copy_index)
					      : 0;
	/* The copies' array starts with its length. */
	if (UNLIKELY(copy))
		bytecode = read_user_word(read_user_word(code + layout->code_copies) + 8 + copy * 8);
	return (position - bytecode) / 2;
}

/* Adds the frame at hand to the stack, and moves to its caller. */
__noinline int python_step(struct stack_scratch *scratch, const struct python_layout *layout,
			   struct stack_words *stack)
{
	if (!scratch || !layout || !stack)
		return STACK_UNREADABLE;
	struct python_walk *walk = &scratch->python;
	if (!walk->frame)
		return STACK_AT_ROOT;
	if (!load_frame(scratch, layout, walk->frame))
		return STACK_UNREADABLE;

	__u64 index = stack->head.native_words + walk->count;
	__u8 marker = frame_field(scratch, layout->frame_marker);
	if (layout->minor_version >= 12 && marker >= FIRST_SHIM_OWNER) {
		__u64 *last = &stack->words[AT_MOST(index - 1, MAX_STACK_WORDS - 2)];
		if (walk->count && !PYTHON_FRAME_ENDS_CALL(*last)) {
			*last |= PYTHON_FRAME(0, 0, true);
		} else if (walk->count < MAX_PYTHON_FRAMES) {
			stack->words[AT_MOST(index, MAX_STACK_WORDS - 2)] = PYTHON_FRAME(0, 0, true);
			walk->count++;
		}
	} else if (walk->count < MAX_PYTHON_FRAMES) {
		struct code_lookup code = { 0 };
		__u64 address = frame_field(scratch, layout->frame_code) & ~REFERENCE_TAG_MASK;
		int end = identify_code(scratch, layout, address, &code);
		if (end != STACK_GOES_ON)
			return end;
		bool ends_call = layout->minor_version < 11 || (layout->minor_version == 11 && marker);
		stack->words[AT_MOST(index, MAX_STACK_WORDS - 2)] = PYTHON_FRAME(
			code.id, AT_MOST(position_in(scratch, layout, address), PYTHON_NO_POSITION),
			ends_call);
		walk->count++;
	} else {
		return STACK_TOO_DEEP;
	}

	/* Brent's test for a cycle. */
	if (!(walk->count & (walk->count - 1)))
		walk->earlier_frame = walk->frame;
	walk->frame = frame_field(scratch, layout->frame_previous);
	return walk->frame == walk->earlier_frame ? STACK_CYCLIC : STACK_GOES_ON;
}

/* Appends python.count words to the native ones, and sets the Python part of the head. */
__noinline int walk_python(struct stack_scratch *scratch, const struct python_layout *layout,
			   struct stack_words *stack)
{
	if (!scratch || !stack)
		return 0;
	scratch->window_bytes = 0;
	int end = STACK_GOES_ON;
	for (int i = 0; i <= 2 * MAX_PYTHON_FRAMES && end == STACK_GOES_ON; i++)
		end = python_step(scratch, layout, stack);
	stack->head.python_end = end == STACK_GOES_ON ? STACK_TOO_DEEP : end;
	return 0;
}
