#include "unwind/stack_image.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

void stack_image_deinit(struct stack_image *image)
{
	hashmap_free_all(&image->blocks);
	hashmap_deinit(&image->slots);
}

void stack_image_add(struct stack_image *image, const struct stack_block_record *record)
{
	/* The entries that would have led to a trim may have been lost. */
	if (image->blocks.count > STACK_BLOCK_SLOTS + 2 * MAX_BLOCKS_PER_COPY)
		stack_image_trim(image);
	void *words = hashmap_get(&image->blocks, record->address);
	if (!words) {
		words = must_calloc(1, sizeof(record->words));
		hashmap_put(&image->blocks, record->address, words);
	}
	memcpy(words, record->words, sizeof(record->words));
	hashmap_put_number(&image->slots, BLOCK_SLOT(record->address), record->address | 1);
}

void stack_image_trim(struct stack_image *image)
{
	if (image->blocks.count == image->slots.count)
		return;
	struct hashmap kept = { 0 };
	hashmap_for_each(entry, &image->blocks) {
		if (hashmap_get_number(&image->slots, BLOCK_SLOT(entry->key)) == (entry->key | 1))
			hashmap_put(&kept, entry->key, entry->value);
		else
			free(entry->value);
	}
	hashmap_deinit(&image->blocks);
	image->blocks = kept;
}

enum image_read stack_image_read(const struct stack_image *image, const struct stack_copy *copy,
				 uint64_t address, uint64_t *word_out)
{
	bool is_copied = false;
	for (size_t i = 0; i < ARRAY_SIZE(copy->ranges); i++)
		is_copied |= copy->ranges[i].start <= address && address < copy->ranges[i].end;
	*word_out = 0;
	if (!is_copied || address % 8)
		return IMAGE_NOT_COPIED;
	const uint64_t *words = hashmap_get(&image->blocks, address - address % STACK_BLOCK_BYTES);
	if (!words)
		return IMAGE_NO_POINTER;
	*word_out = words[address % STACK_BLOCK_BYTES / 8];
	return IMAGE_READ;
}
