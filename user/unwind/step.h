/* One step through a copy of a stack, from a frame to its caller's. */
#pragma once

#include "unwind/row.h"
#include "unwind/stack_image.h"

struct unwind_state {
	const struct stack_image *image;
	const struct stack_copy *copy;
	uint64_t registers[REGISTER_COUNT];
	uint64_t known; /* A bit for each register. */
	bool follows_guess;
};

/*
 * Starts in the probed function's caller, or at the copy's own address. Each returns STACK_GOES_ON,
 * or why the stack ends.
 */
enum stack_end unwind_begin(struct unwind_state *state, const struct stack_image *image,
			    const struct stack_copy *copy);
enum stack_end unwind_step(struct unwind_state *state, const struct unwind_row *row);
