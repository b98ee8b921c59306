#include "names/late_walk.h"

enum { SMALLEST_PAGE_BYTES = 4096, TEXT_STEP_BYTES = 1024 };

struct late_walk *late_walk_create(const struct sighting_record *record,
				   const struct snapshot *pieces)
{
	struct late_walk *walk = NEW(struct late_walk);
	walk->record = *record;
	walk->whole_hops = MAX_PATH_HOPS;
	if (record->evidence != SIGHTING_SNAPSHOT) {
		vector_push(&walk->holes, (struct hole){ pieces->objects.items->address });
		return walk;
	}
	hole_vector holes = { 0 };
	snapshot_list_holes(pieces, &holes);
	vector_for_each(hole, &holes) {
		if (!hashmap_get_number(&walk->listed, hole->address))
			vector_push(&walk->holes, *hole);
		hashmap_put_number(&walk->listed, hole->address, 1);
	}
	vector_deinit(&holes);
	vector_for_each(object, &pieces->objects)
		hashmap_put_number(&walk->listed, object->address, 1);
	return walk;
}

void late_walk_destroy(struct late_walk *walk)
{
	vector_deinit(&walk->holes);
	hashmap_deinit(&walk->listed);
	vector_deinit(&walk->objects);
	vector_deinit(&walk->bytes);
	free(walk);
}

struct copy {
	size_t size;
	bool is_cut; /* What comes after is unknown. */
};

static size_t rest_of_page(uint64_t address)
{
	return SMALLEST_PAGE_BYTES - address % SMALLEST_PAGE_BYTES;
}

static struct copy read_bytes(struct late_walk *walk, uint64_t address, void *bytes, size_t size)
{
	size_t done = 0;
	while (done < size) {
		if (walk->reads >= walk->max_reads)
			return (struct copy){ done, true };
		walk->reads++;
		size_t part = MIN(size - done, rest_of_page(address + done));
		enum remote_read result = remote_memory_read(walk->memory, address + done,
							     (char *)bytes + done, part);
		if (result != REMOTE_READ)
			return (struct copy){ done, result == REMOTE_UNKNOWN };
		done += part;
	}
	return (struct copy){ done };
}

/* 0 if it cannot be read. */
static uint64_t read_word(struct late_walk *walk, uint64_t address)
{
	uint64_t word = 0;
	return read_bytes(walk, address, &word, sizeof(word)).size == sizeof(word) ? word : 0;
}

static void keep(struct late_walk *walk, uint64_t address, uint8_t flags, const void *bytes,
		 struct copy copy)
{
	if (!remote_memory_find(walk->memory, address))
		flags |= PIECE_UNMAPPED;
	vector_push(&walk->objects,
		    (struct snapshot_object){ address, walk->bytes.count, copy.size,
					      flags | (copy.is_cut ? PIECE_PAGED_OUT : 0) });
	if (copy.size)
		vector_append(&walk->bytes, (const char *)bytes, copy.size);
}

static void read_text(struct late_walk *walk, uint64_t address)
{
	char text[MAX_HANDLE_NAME_BYTES + TEXT_STEP_BYTES];
	for (size_t size = 0; size < MAX_HANDLE_NAME_BYTES;) {
		size_t step = MIN(TEXT_STEP_BYTES, rest_of_page(address + size));
		struct copy copy = read_bytes(walk, address + size, text + size, step);
		if (copy.is_cut) {
			keep(walk, address, 0, "", (struct copy){ 0, true });
			return;
		}
		if (copy.size < step)
			break;
		for (size_t end = size + step; size < end; size++) {
			if ((unsigned char)text[size] > ' ')
				continue;
			keep(walk, address, PIECE_TEXT, text, (struct copy){ size + 1 });
			return;
		}
	}
	keep(walk, address, PIECE_TEXT, "", (struct copy){ 1 });
}

/* 0 if unknown. */
static size_t allocation_bytes(struct late_walk *walk, const struct remote_range *range,
			       uint64_t address)
{
	if (address % 16 || address == range->start)
		return 0;
	uint64_t size = chunk_bytes(read_word(walk, address - 8));
	if (!size || size > range->end - address)
		return 0;
	return follows_used_chunk(read_word(walk, address + size - 8)) ? size - 8 : 0;
}

static void list_object(struct late_walk *walk, uint64_t address, uint16_t hops)
{
	if (!remote_memory_find(walk->memory, address) ||
	    hashmap_get_number(&walk->listed, address))
		return;
	if (walk->holes.count >= MAX_SNAPSHOT_OBJECTS) {
		walk->whole_hops = MIN(walk->whole_hops, hops - 1U);
		return;
	}
	hashmap_put_number(&walk->listed, address, 1);
	vector_push(&walk->holes, (struct hole){ address, .path.hop_count = hops });
}

/* Like the probes, it takes no code or text for an object. Returns false if it is none. */
static bool read_object(struct late_walk *walk, uint64_t address, uint16_t hops)
{
	const struct remote_range *range = remote_memory_find(walk->memory, address);
	if (!range || (hops && (hops == MAX_PATH_HOPS || range->is_executable || address % 8)))
		return false;
	size_t allocated = allocation_bytes(walk, range, address);
	size_t size = MIN(hops ? MAX_OBJECT_BYTES : MAX_HANDLE_BYTES,
			  allocated ? allocated : range->end - address);
	uint64_t words[MAX_HANDLE_BYTES / 8] = { 0 };
	struct copy copy = read_bytes(walk, address, words, size);
	if (!copy.size || (hops && !(unprintable_bytes(words[0]) | unprintable_bytes(words[1]))))
		return false;
	keep(walk, address, allocated ? PIECE_SIZED : 0, words, copy);
	for (size_t i = 0; i < copy.size / 8; i++)
		list_object(walk, words[i], hops + 1);
	return true;
}

static bool fill_holes(struct late_walk *walk)
{
	for (size_t i = 0; i < walk->holes.count; i++) {
		struct hole hole = walk->holes.items[i];
		if (hole.referrer && read_word(walk, hole.referrer) != hole.address)
			continue;
		if (!read_object(walk, hole.address, hole.path.hop_count) && hole.path.hop_count)
			read_text(walk, hole.address);
	}
	return walk->objects.count;
}

static bool follow_path(struct late_walk *walk)
{
	const struct name_path *path = &walk->record.path;
	uint64_t address = walk->record.handle, hole = walk->holes.items->address;
	bool meets_hole = false;
	for (unsigned int i = 0; i < MIN(path->hop_count, MAX_PATH_HOPS); i++) {
		meets_hole = meets_hole || address + path->hops[i] == hole;
		address = read_word(walk, address + path->hops[i]);
	}
	address += path->offset;
	if (!meets_hole && address != hole)
		return false;
	read_text(walk, address);
	return true;
}

bool late_walk_run(struct late_walk *walk, struct remote_memory *memory, size_t max_reads)
{
	walk->memory = memory;
	walk->max_reads = max_reads;
	return walk->record.evidence == SIGHTING_SNAPSHOT ? fill_holes(walk) : follow_path(walk);
}

void late_walk_fill(const struct late_walk *walk, struct snapshot *snapshot)
{
	vector_for_each(object, &walk->objects)
		snapshot_put(snapshot, object->address, object->flags,
			     object->size ? walk->bytes.items + object->start : "", object->size);
	snapshot->whole_hops = MIN(snapshot->whole_hops, walk->whole_hops);
	snapshot->was_filled = true;
}
