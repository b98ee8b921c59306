/* User space's copy of one thread's stack, kept up to date by the blocks that BPF sends. */
#pragma once

#include "base/hashmap.h"
#include "bpf/calls.h"

#include <stdbool.h>

/* A zeroed one is empty. */
struct stack_image {
	struct hashmap blocks; /* By address. */
	struct hashmap slots;  /* The address of the block that BPF remembers in each. */
};

void stack_image_deinit(struct stack_image *image);
void stack_image_add(struct stack_image *image, const struct stack_block_record *record);
/* After a copy has been used: drops the blocks that BPF does not count on it having. */
void stack_image_trim(struct stack_image *image);

enum image_read { IMAGE_READ, IMAGE_NO_POINTER, IMAGE_NOT_COPIED };

enum image_read stack_image_read(const struct stack_image *image, const struct stack_copy *copy,
				 uint64_t address, uint64_t *word_out);
