#include "process/address_space.h"

/* A JIT compiler may make any number. */
enum { MAX_GENERATED_RANGES = 4096 };

void address_space_deinit(struct address_space *space)
{
	vector_for_each(mapping, &space->mappings)
		module_release(mapping->module);
	vector_deinit(&space->mappings);
	vector_deinit(&space->generated);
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
	vector_for_each(range, &original->generated)
		vector_push(&space->generated, *range);
}

static bool overlap(const struct mapping *one, const struct mapping *other)
{
	return one->start < other->end && other->start < one->end;
}

static void add_generated(struct address_space *space, const struct mapping *added)
{
	struct mapping range = *added;
	for (size_t i = space->generated.count; i--;) {
		const struct mapping *old = &space->generated.items[i];
		if (!overlap(old, added))
			continue;
		range.start = MIN(range.start, old->start);
		range.end = MAX(range.end, old->end);
		vector_erase(&space->generated, i, 1);
	}
	if (space->generated.count == MAX_GENERATED_RANGES)
		vector_erase(&space->generated, 0, 1);
	vector_push(&space->generated, range);
}

bool address_space_add(struct address_space *space, const struct mapping *added)
{
	bool changed = false, known = false;
	for (size_t i = space->mappings.count; i--;) {
		struct mapping *old = &space->mappings.items[i];
		if (old->module == added->module && old->bias == added->bias) {
			/* mprotect reports parts of a mapping again. */
			known = known || (old->start <= added->start && added->end <= old->end);
		} else if (overlap(old, added)) {
			module_release(old->module);
			vector_erase(&space->mappings, i, 1);
			changed = true;
		}
	}
	if (!added->module)
		add_generated(space, added);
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

const struct mapping *address_space_find_code(const struct address_space *space, uint64_t address)
{
	const struct mapping *file = address_space_find(space, address);
	if (file && module_segment_at(file->module, address - file->bias)->executable)
		return file;
	vector_for_each(range, &space->generated) {
		if (range->start <= address && address < range->end)
			return range;
	}
	return NULL;
}
