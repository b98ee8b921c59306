/* One distinct stack: native and Python points in order, on their way to being named frames. */
#pragma once

#include "stacks/native_stack.h"

struct call_stack;

struct python_stack {
	const uint64_t *words;
	size_t count;
	enum stack_end end;
};

/* Asks for the names of its points. */
struct call_stack *call_stack_create(struct points *points, const struct native_stack *native,
				     struct python_codes *codes, struct python_stack python);
/* These three accept NULL. */
struct call_stack *call_stack_retain(struct call_stack *stack);
void call_stack_release(struct call_stack *stack);
bool call_stack_is_named(struct call_stack *stack);

/* With the names that are known by now. It is lent until the next call. */
const struct stack *call_stack_frames(struct call_stack *stack);
/* After that, and lent for as long: the `chain` of a cpu_sample. */
const struct stack *call_stack_chain(struct call_stack *stack);

/* Whether a later call with the same words may get more: a code object was not known. */
bool call_stack_lacks_code(const struct call_stack *stack);
size_t call_stack_bytes(const struct call_stack *stack);
