/* Folded stacks, which flame graph tools read: `root;...;leaf COUNT`, one line for each stack. */
#pragma once

#include "base/hashmap.h"
#include "base/vector.h"
#include "event/event.h"
#include "formats/output.h"

/* A zeroed one is empty. */
struct folded {
	struct hashmap by_stack; /* From the hash of a stack and a leaf to a line. */
	struct hashmap by_text;	 /* Stacks that differ only in addresses share a line. */
};

void folded_deinit(struct folded *folded);
/* Counts one. `stack` and `leaf` may be NULL. */
void folded_add(struct folded *folded, const struct stack *stack, const char *leaf);
void folded_add_weight(struct folded *folded, const struct stack *stack, uint64_t weight);
/* In the order of their text. */
void folded_write(const struct folded *folded, struct output *output);

/* From the root on, each with a semicolon after it. `stack` may be NULL. */
void folded_append_frames(byte_vector *text, const struct stack *stack,
			  size_t max_frame_characters);
/* The same, after the mark of a stack that is cut short. */
void folded_append_whole(byte_vector *text, const struct stack *stack, size_t max_frame_characters);
