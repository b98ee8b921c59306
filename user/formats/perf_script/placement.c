#include "formats/perf_script/placement.h"

/* Between where Linux puts programs that are linked to an address, and all else. */
#define FIRST_FREE_ADDRESS (1ULL << 44)
/* Also room for the other parts of the file. */
#define FREE_STEP (1ULL << 32)

struct placed_part {
	uint64_t start, size;
};

void placement_deinit(struct placement *placement)
{
	hashmap_free_all(&placement->parts);
	hashmap_deinit(&placement->last_shifts);
	hashmap_deinit(&placement->files);
	vector_deinit(&placement->taken);
	free(placement->shared_name);
}

/* A trace keeps no doubled or missing slash. */
static uint64_t hash_path(const char *path)
{
	uint64_t hash = 0;
	while (*(path += strspn(path, "/"))) {
		size_t size = strcspn(path, "/");
		hash = hash_bytes(path, size, hash);
		path += size;
	}
	return hash;
}

/* One build is one file, at whichever path. */
static uint64_t file_of(struct placement *placement, const struct code_mapping *mapping)
{
	if (!mapping_is_of_file(mapping))
		return hash_path(mapping->path) + mapping->start;
	uint64_t name = hash_string(mapping_file_name(mapping), 0);
	uint64_t file = mapping->build_id_size
				? hash_bytes(mapping->build_id, mapping->build_id_size, name)
				: hash_path(mapping->path);
	uint64_t first = hashmap_get_number(&placement->files, name);
	if (!first)
		hashmap_put_number(&placement->files, name, file | 1);
	else if (first != (file | 1) && !placement->shared_name)
		placement->shared_name = must_strdup(mapping_file_name(mapping));
	return file;
}

static bool is_taken(const struct placement *placement, uint64_t file, uint64_t start,
		     uint64_t size)
{
	vector_for_each(range, &placement->taken) {
		if (range->file != file && range->start < start + size && start < range->end)
			return true;
	}
	return false;
}

uint64_t placement_shift(struct placement *placement, int pid, const struct code_mapping *mapping,
			 bool *is_new_out)
{
	uint64_t file = file_of(placement, mapping), size = mapping->end - mapping->start;
	uint64_t key = hash_bytes(&mapping->file_offset, sizeof(uint64_t), file);
	uint64_t process_key = hash_bytes(&pid, sizeof(pid), file);
	struct placed_part *part = hashmap_get(&placement->parts, key);
	*is_new_out = !part || part->size < size;
	if (!part) {
		/* The parts of a file keep their distances. */
		uint64_t last_shift = hashmap_get_number(&placement->last_shifts, process_key);
		part = NEW(struct placed_part);
		part->start = mapping->start + (last_shift & ~1ULL);
		if (is_taken(placement, file, part->start, size)) {
			placement->free_from = MAX(placement->free_from, FIRST_FREE_ADDRESS);
			part->start = placement->free_from + mapping->start % FREE_STEP;
			placement->free_from += (size / FREE_STEP + 3) * FREE_STEP;
		}
		hashmap_put(&placement->parts, key, part);
	}
	if (*is_new_out && mapping_is_of_file(mapping))
		vector_push(&placement->taken,
			    (struct placed_range){ part->start, part->start + size, file });
	part->size = MAX(part->size, size);
	/* Shifts are whole pages, and a map holds no 0. */
	hashmap_put_number(&placement->last_shifts, process_key,
			   (part->start - mapping->start) | 1);
	return part->start - mapping->start;
}
