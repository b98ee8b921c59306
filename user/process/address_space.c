#include "process/address_space.h"

void address_space_deinit(struct address_space *space)
{
	vector_for_each(mapping, &space->mappings)
		module_release(mapping->module);
	vector_deinit(&space->mappings);
}

static void append(struct address_space *space, const struct mapping *mapping)
{
	module_retain(mapping->module);
	vector_push(&space->mappings, *mapping);
}

void address_space_copy(struct address_space *space, const struct address_space *original)
{
	vector_for_each(mapping, &original->mappings)
		append(space, mapping);
}

bool address_space_add(struct address_space *space, const struct mapping *added)
{
	bool changed = false, known = false;
	for (size_t i = space->mappings.count; i--;) {
		struct mapping *old = &space->mappings.items[i];
		if (old->module == added->module && old->bias == added->bias) {
			/* mprotect reports parts of a mapping again. */
			known = known || (old->start <= added->start && added->end <= old->end);
		} else if (old->start < added->end && added->start < old->end) {
			module_release(old->module);
			vector_erase(&space->mappings, i, 1);
			changed = true;
		}
	}
	if (known || !added->module)
		return changed;
	append(space, added);
	return true;
}

const struct mapping *address_space_find(const struct address_space *space, uint64_t address)
{
	for (size_t i = space->mappings.count; i--;) {
		if (mapping_covers(&space->mappings.items[i], address))
			return &space->mappings.items[i];
	}
	return NULL;
}
