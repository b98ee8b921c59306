/* Walks the current thread's Python frames. User space merges them with the native ones. */
#pragma once

#include "python_code.bpf.h"

enum {
	/* Thread states and interpreters that one search may look at. */
	MAX_SEARCH_STEPS = 2048,
	SEARCH_STEPS_PER_RUN = 32,
	PLAIN_FRAMES_PER_RUN = 16,
	/* From 3.12, the owner of the frame that marks a call of the interpreter's loop. */
	FIRST_SHIM_OWNER = 3,
	MAX_SHIM_DISTANCE_BYTES = 256 << 10,
	/* From 3.14 a frame keeps flags in its reference to the code. */
	REFERENCE_TAG_MASK = 7,
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, MAX_PYTHON_PROCESSES);
	__type(key, __u32);
	__type(value, struct python_layout);
} python_processes SEC(".maps");

/* Sets scratch->frame, if the state at hand is this thread's and is running something. */
static __always_inline bool try_thread_state(struct python_scratch *scratch,
					     const struct python_layout *layout, __u64 thread_id)
{
	__u64 state = scratch->thread_state;
	if (!state || !is_own_pthread(read_user_word(state + layout->thread_id), thread_id))
		return false;
	__u64 frame = read_user_word(state + layout->thread_frame);
	if (frame && layout->flags & PYTHON_HAS_CFRAME)
		frame = read_user_word(frame + layout->cframe_frame);
	scratch->frame = frame;
	return frame;
}

/* Returns false when the search is over. */
static __always_inline bool try_next_thread_state(struct python_scratch *scratch,
						  const struct python_layout *layout,
						  __u64 thread_id)
{
	if (scratch->thread_state) {
		scratch->thread_state = read_user_word(scratch->thread_state + layout->thread_next);
	} else if (scratch->interpreter) {
		scratch->thread_state =
			read_user_word(scratch->interpreter + layout->interpreter_threads);
		scratch->interpreter =
			read_user_word(scratch->interpreter + layout->interpreter_next);
	} else {
		return false;
	}
	return !try_thread_state(scratch, layout, thread_id);
}

/* In runs, because the verifier goes through every turn of a loop. */
__noinline int try_thread_states(struct python_scratch *scratch, const struct python_layout *layout,
				 __u64 thread_id)
{
	for (int i = 0; i < SEARCH_STEPS_PER_RUN; i++) {
		if (!scratch || !layout || !try_next_thread_state(scratch, layout, thread_id))
			return false;
	}
	return true;
}

/*
 * By the thread's id and not through thread-local storage, whose place depends on the C library and
 * which is empty while the GIL is released. The newest interpreter comes first.
 */
__noinline int find_top_frame(struct python_scratch *scratch, const struct python_layout *layout,
			      __u64 thread_id)
{
	if (!scratch || !layout)
		return 0;
	scratch->frame = 0;
	if (try_thread_state(scratch, layout, thread_id))
		return 0;
	scratch->thread_state = 0;
	scratch->interpreter = read_user_word(layout->runtime + layout->runtime_interpreters);
	for (int i = 0; i < MAX_SEARCH_STEPS / SEARCH_STEPS_PER_RUN; i++) {
		if (!try_thread_states(scratch, layout, thread_id))
			break;
	}
	return 0;
}

static __always_inline __u64 code_of(const char *frame, const struct python_layout *layout)
{
	return frame_field(frame, layout->frame_code) & ~REFERENCE_TAG_MASK;
}

/* Which copy of the bytecode the frame runs; 0 for the code's own. */
static __always_inline __u64 copy_of(const char *frame, const struct python_layout *layout)
{
	return UNLIKELY(layout->frame_copy_index)
		       ? frame_small_field(frame, layout->frame_copy_index)
		       : 0;
}

static __always_inline __u64 position_of(const char *frame, const struct python_layout *layout)
{
	__u64 position = frame_field(frame, layout->frame_position);
	if (layout->minor_version < 11)
		return (__u32)position >> (layout->minor_version == 9);

	__u64 code = code_of(frame, layout), copy = copy_of(frame, layout);
	__u64 bytecode = code + layout->code_bytecode;
	/* The copies' array starts with its length. */
	if (UNLIKELY(copy))
		bytecode =
			read_user_word(read_user_word(code + layout->code_copies) + 8 + copy * 8);
	return (position - bytecode) / 2;
}

/*
 * Adds the frames that need no read and no special case. It only goes down in memory, and leaves
 * the test for a cycle to python_step.
 */
__noinline int walk_python_plainly(struct python_scratch *scratch,
				   const struct python_layout *layout, struct stack_words *stack)
{
	if (!scratch || !layout || !stack ||
	    scratch->count > MAX_PYTHON_FRAMES - PLAIN_FRAMES_PER_RUN)
		return 0;
	__u64 *words = &stack->words[AT_MOST(stack->head.native_words + scratch->count,
					     MAX_STACK_WORDS - 1 - PLAIN_FRAMES_PER_RUN)];
	__u64 address = scratch->frame, added = 0;
	for (; added < PLAIN_FRAMES_PER_RUN; added++) {
		const char *frame = frame_window_find(&scratch->frames, address);
		if (UNLIKELY(!frame || frame_byte(frame, layout->frame_marker) ||
			     copy_of(frame, layout)))
			break;
		__u64 code = code_of(frame, layout), id = trusted_code_id(scratch, code);
		__u64 previous = frame_field(frame, layout->frame_previous);
		if (UNLIKELY(!id || previous >= address))
			break;
		__u64 offset =
			frame_field(frame, layout->frame_position) - code - layout->code_bytecode;
		words[added] = PYTHON_FRAME(id, AT_MOST(offset / 2, PYTHON_NO_POSITION), false);
		address = previous;
	}
	scratch->count += added;
	scratch->frame = address;
	return 0;
}

/* Brent's test for a cycle, on the links that lead upward: each lap has the same ones. */
static __always_inline bool move_to_caller(struct python_scratch *scratch, __u64 caller)
{
	bool leads_up = caller >= scratch->frame;
	scratch->frame = caller;
	if (!leads_up)
		return true;
	if (caller == scratch->earlier_frame)
		return false;
	if (!(scratch->upward_links & (scratch->upward_links + 1)))
		scratch->earlier_frame = caller;
	scratch->upward_links++;
	return true;
}

/* Adds the frame at hand to the stack, and moves to its caller. Plain frames may follow. */
__noinline int python_step(struct python_scratch *scratch, const struct python_layout *layout,
			   struct stack_words *stack)
{
	if (!scratch || !layout || !stack)
		return STACK_UNREADABLE;
	/* A shim is alone on the native stack. */
	bool expects_callers = layout->minor_version >= 11 &&
			       scratch->frame - scratch->stack_pointer > MAX_SHIM_DISTANCE_BYTES;
	const char *frame = frame_window_fetch(&scratch->frames, scratch->frame, expects_callers);
	if (!frame)
		return STACK_UNREADABLE;

	__u64 index = stack->head.native_words + scratch->count;
	__u8 marker = frame_byte(frame, layout->frame_marker);
	if (layout->minor_version >= 12 && marker >= FIRST_SHIM_OWNER) {
		scratch->calls++;
		__u64 *last = &stack->words[AT_MOST(index - 1, MAX_STACK_WORDS - 2)];
		if (scratch->count && !PYTHON_FRAME_ENDS_CALL(*last)) {
			*last |= PYTHON_FRAME(0, 0, true);
		} else if (scratch->count < MAX_PYTHON_FRAMES) {
			stack->words[AT_MOST(index, MAX_STACK_WORDS - 2)] =
				PYTHON_FRAME(0, 0, true);
			scratch->count++;
		}
	} else if (scratch->count < MAX_PYTHON_FRAMES) {
		int end = identify_code(scratch, layout, code_of(frame, layout));
		if (end != STACK_GOES_ON)
			return end;
		bool ends_call =
			layout->minor_version < 11 || (layout->minor_version == 11 && marker);
		stack->words[AT_MOST(index, MAX_STACK_WORDS - 2)] = PYTHON_FRAME(
			scratch->code_id, AT_MOST(position_of(frame, layout), PYTHON_NO_POSITION),
			ends_call);
		scratch->calls += ends_call;
		scratch->count++;
	} else {
		return STACK_TOO_DEEP;
	}

	if (!move_to_caller(scratch, frame_field(frame, layout->frame_previous)))
		return STACK_CYCLIC;
	if (frame_window_find(&scratch->frames, scratch->frame))
		walk_python_plainly(scratch, layout, stack);
	return scratch->frame ? STACK_GOES_ON : STACK_AT_ROOT;
}

/* Appends scratch->count words to the native ones, and sets the Python part of the head. */
__noinline int walk_python(struct python_scratch *scratch, const struct python_layout *layout,
			   struct stack_words *stack)
{
	if (!scratch || !stack)
		return 0;
	scratch->count = scratch->calls = scratch->upward_links = 0;
	scratch->earlier_frame = scratch->frames.bytes = 0;
	int end = scratch->frame ? STACK_GOES_ON : STACK_AT_ROOT;
	for (int i = 0; i <= 2 * MAX_PYTHON_FRAMES && end == STACK_GOES_ON; i++)
		end = python_step(scratch, layout, stack);
	stack->head.python_end = end == STACK_GOES_ON ? STACK_TOO_DEEP : end;
	return 0;
}
