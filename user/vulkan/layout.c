#include "vulkan/layout.h"

#include <ctype.h>

#include "vulkan/fetches.h"

enum {
	MAX_CODE_BYTES = 8 << 20, /* A loader has less than one. */
	MAX_SLOTS = 4096,
	MAX_NAME_BYTES = 128,
	SLOT_BYTES = sizeof(uint64_t),
	FIRST_FETCHED_SLOT = 2,
};

static void find_all_fetches(const struct module *loader, fetch_vector *fetches)
{
	size_t budget = MAX_CODE_BYTES;
	vector_for_each(segment, &loader->segments) {
		size_t size = segment->executable ? MIN(segment->file_size, budget) : 0;
		if (!size)
			continue;
		budget -= size;
		AUTO_FREE uint8_t *code = must_calloc(size, 1);
		fetches_find(code, module_read(loader, segment->elf_address, code, size),
			     segment->elf_address, fetches);
	}
}

/* Returns it to be freed, or NULL unless the fetch is of a Vulkan function into the next slot. */
static char *name_for_next_slot(const struct module *loader, const struct fetch *fetch,
				const struct table_layout *layout)
{
	size_t slot = layout->functions.count;
	char name[MAX_NAME_BYTES + 1] = { 0 };
	if (slot == MAX_SLOTS || fetch->member_offset != slot * SLOT_BYTES)
		return NULL;
	module_read(loader, fetch->name_address, name, MAX_NAME_BYTES);
	return strncmp(name, "vk", 2) != 0 ? NULL : must_strdup(name);
}

static void cut_layout(struct table_layout *layout, size_t slots)
{
	while (layout->functions.count > slots)
		free(layout->functions.items[--layout->functions.count]);
}

static bool has_function(const struct table_layout *layout, const char *name)
{
	vector_for_each(function, &layout->functions) {
		if (*function && !strcmp(*function, name))
			return true;
	}
	return false;
}

/*
 * Extends the layout up to `witness`, by an unbroken run of fetches that starts at its next slot.
 * The runs of the loader's other tables start elsewhere, or lack the witness.
 */
static bool append_run(const struct module *loader, const fetch_vector *fetches,
		       const char *witness, struct table_layout *layout)
{
	if (has_function(layout, witness))
		return true;
	size_t slots_before = layout->functions.count;
	for (size_t start = 0; start < fetches->count; start++) {
		for (size_t i = start; i < fetches->count; i++) {
			char *name = name_for_next_slot(loader, &fetches->items[i], layout);
			if (!name)
				break;
			vector_push(&layout->functions, name);
			start = i;
		}
		if (has_function(layout, witness))
			return true;
		cut_layout(layout, slots_before);
	}
	return false;
}

struct error *table_layout_read(const struct module *loader, struct table_layout *layout_out)
{
	*layout_out = (struct table_layout){ 0 };
	fetch_vector fetches = { 0 };
	find_all_fetches(loader, &fetches);
	while (layout_out->functions.count < FIRST_FETCHED_SLOT)
		vector_push(&layout_out->functions, NULL);
	/* One function fills in the core, and another the extensions. Either may come first. */
	bool is_whole = append_run(loader, &fetches, "vkQueueSubmit", layout_out) &&
			append_run(loader, &fetches, "vkCmdInsertDebugUtilsLabelEXT", layout_out);
	vector_deinit(&fetches);
	/* Without the magic number, every slot would be one lower. */
	if (is_whole && !strcmp(layout_out->functions.items[FIRST_FETCHED_SLOT], "vkDestroyDevice"))
		return NULL;
	table_layout_deinit(layout_out);
	return error_create("the layout of this Vulkan loader's dispatch tables is unknown");
}

void table_layout_deinit(struct table_layout *layout)
{
	text_vector_deinit(&layout->functions);
}

/* Of "vkQueueSubmit2" in "vkQueueSubmit2KHR". */
static size_t length_without_vendor(const char *function)
{
	size_t length = strlen(function);
	while (length && isupper((unsigned char)function[length - 1]))
		length--;
	return length;
}

bool vulkan_are_aliases(const char *one, const char *other)
{
	size_t length = length_without_vendor(one);
	return length == length_without_vendor(other) && !strncmp(one, other, length);
}
