#include "names/snapshot.h"

enum {
	MAX_PATHS = 96,
	/* Where no allocator says, an object is taken to be at least this large. */
	NEAR_BYTES = 256,
	SMALLEST_ALLOCATION_BYTES = 24,
	ALLOCATION_SLACK_BYTES = 16,
	MAX_HEAP_CHUNK_BYTES = 64 << 20,
	/* An array for a name is longer than this, and a number or a tag is shorter. */
	PADDED_BYTES = 16,
	TEXT_ALIGNMENT = 4,
};

struct snapshot *snapshot_create(size_t *total_bytes)
{
	struct snapshot *snapshot = NEW(struct snapshot);
	snapshot->total_bytes = total_bytes;
	return snapshot_retain(snapshot);
}

struct snapshot *snapshot_retain(struct snapshot *snapshot)
{
	if (snapshot)
		snapshot->references++;
	return snapshot;
}

void snapshot_release(struct snapshot *snapshot)
{
	if (!snapshot || --snapshot->references)
		return;
	*snapshot->total_bytes -= snapshot->bytes.count;
	vector_deinit(&snapshot->objects);
	vector_deinit(&snapshot->bytes);
	free(snapshot);
}

static uint64_t word_at(const char *bytes, size_t offset)
{
	uint64_t word;
	memcpy(&word, bytes + offset, sizeof(word));
	return word;
}

static bool is_letter(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$';
}

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static enum text_grade grade_characters(const char *text, size_t room)
{
	size_t length = strnlen(text, room);
	if (length == room || !is_letter(text[0]))
		return TEXT_DAMAGED;
	bool is_odd = false;
	for (size_t i = 0; i < length; i++) {
		if (text[i] == '.' || text[i] & 0x80)
			is_odd = true;
		else if (!is_letter(text[i]) && !is_digit(text[i]))
			return TEXT_DAMAGED;
	}
	if (length > 4 && !strncmp(text, "_Z", 2) && (is_digit(text[2]) || strchr("NLS", text[2])))
		return TEXT_MANGLED;
	return is_odd ? TEXT_ODD : TEXT_PLAIN;
}

/* With its NUL; or 0. One or two letters, or a few odd ones, are as likely to be a number. */
static size_t size_of_leading_name(const char *bytes, size_t size)
{
	enum text_grade grade = size ? grade_characters(bytes, size) : TEXT_DAMAGED;
	if (grade == TEXT_DAMAGED)
		return 0;
	size_t length = strlen(bytes);
	return length >= (grade == TEXT_ODD ? sizeof(uint64_t) : 3) ? length + 1 : 0;
}

static bool leads_to_another_size(const char *bytes, size_t offset, size_t size)
{
	size_t next = offset + (word_at(bytes, offset) & ~(uint64_t)CHUNK_FLAGS);
	return next + 8 <= size &&
	       (chunk_bytes(word_at(bytes, next)) || follows_used_chunk(word_at(bytes, next)));
}

/* In an array, the next object starts with the same tag or table of functions. */
static size_t size_in_array(const char *bytes, size_t size)
{
	for (size_t offset = 16; offset + 8 <= size && word_at(bytes, 0) > UINT16_MAX;
	     offset += 8) {
		if (word_at(bytes, offset) == word_at(bytes, 0))
			return offset;
	}
	return size;
}

/* For a pointer into the middle of an allocation of glibc's: the next one's size comes after it. */
static size_t size_in_allocation(uint64_t address, const char *bytes, size_t size)
{
	/* The last letters of a name can look like a size, and a size like the end of a text. */
	size_t name_size = size_of_leading_name(bytes, size);
	for (size_t offset = ~address & 8; offset + 8 <= size; offset += 16) {
		uint64_t word = word_at(bytes, offset);
		if ((word & 0xb) == 1 && word > 32 && word < MAX_HEAP_CHUNK_BYTES &&
		    (offset >= name_size || leads_to_another_size(bytes, offset, size)))
			return offset;
	}
	return size;
}

/* Keeps the bytes that are the object's own. */
static struct snapshot_object store(struct snapshot *snapshot, uint64_t address, uint8_t flags,
				    const void *bytes, size_t size)
{
	size_t own = size;
	if (!(flags & (PIECE_SIZED | PIECE_TEXT))) {
		own = size_in_array(bytes, own);
		if (snapshot->objects.count && snapshot->objects.items->flags & PIECE_SIZED)
			own = size_in_allocation(address, bytes, own);
	}
	struct snapshot_object object = { address, snapshot->bytes.count, own,
					  own < size ? flags & ~PIECE_PAGED_OUT : flags };
	if (own)
		vector_append(&snapshot->bytes, bytes, own);
	*snapshot->total_bytes += own;
	return object;
}

void snapshot_add(struct snapshot *snapshot, uint64_t address, uint8_t flags, const void *bytes,
		  size_t size)
{
	struct snapshot_object object = store(snapshot, address, flags, bytes, size);
	if (flags & PIECE_CONTINUES && snapshot->objects.count) {
		struct snapshot_object *last =
			&snapshot->objects.items[snapshot->objects.count - 1];
		last->size += object.size;
		last->flags |= flags & PIECE_PAGED_OUT;
	} else {
		vector_push(&snapshot->objects, object);
	}
	snapshot->piece_count++;
}

void snapshot_put(struct snapshot *snapshot, uint64_t address, uint8_t flags, const void *bytes,
		  size_t size)
{
	struct snapshot_object object = store(snapshot, address, flags, bytes, size);
	vector_for_each(old, &snapshot->objects) {
		if (old->address == address) {
			*old = object;
			return;
		}
	}
	vector_push(&snapshot->objects, object);
}

void snapshot_spoil_text(struct snapshot *snapshot, const struct snapshot_object *object)
{
	if (object->size)
		snapshot->bytes.items[object->start] = ' ';
}

static const struct snapshot_object *object_at(const struct snapshot *snapshot, uint64_t address)
{
	vector_for_each(object, &snapshot->objects) {
		if (object->address == address)
			return object;
	}
	return NULL;
}

static const char *bytes_of(const struct snapshot *snapshot, const struct snapshot_object *object)
{
	return snapshot->bytes.items + object->start;
}

static bool is_padded(const char *text, size_t room)
{
	size_t at = strlen(text);
	while (at < MIN(room, PADDED_BYTES) && !text[at])
		at++;
	return at >= PADDED_BYTES;
}

/*
 * The bytes of a pointer are letters now and then, and a short name is a low address. Returns the
 * best grade for a text of fewer than 8 bytes, by where its word would point.
 */
static enum text_grade grade_as_pointer(const struct snapshot *snapshot, uint64_t word,
					size_t offset, size_t length)
{
	const struct snapshot_object *target = object_at(snapshot, word);
	bool is_unmapped = target && target->flags & PIECE_UNMAPPED;
	if (!target || (is_unmapped && !(target->flags & PIECE_PAGED_OUT)))
		return TEXT_MANGLED;
	if (word >> 32 && (offset % 8 || length > 4))
		return is_unmapped ? TEXT_SLIGHT : TEXT_DAMAGED;
	/* A shorter name may lie over the start of an old pointer, but hardly hits an object. */
	bool goes_on = word >> 8 * length;
	bool is_object = target->flags & PIECE_SIZED || (goes_on && !is_unmapped && !(word % 8));
	return is_object && !(offset % 8) ? TEXT_SLIGHT : TEXT_MANGLED;
}

static enum text_grade grade_text(const struct snapshot *snapshot,
				  const struct snapshot_object *object, size_t offset,
				  bool is_inline)
{
	const char *bytes = bytes_of(snapshot, object), *text = bytes + offset;
	size_t room = object->size - offset;
	enum text_grade grade = grade_characters(text, room);
	size_t length = grade == TEXT_DAMAGED ? 0 : strlen(text);
	if (!length || length >= sizeof(uint64_t))
		return grade;
	uint64_t word = (offset | 7) < object->size ? word_at(bytes, offset & ~7UL) : 0;
	enum text_grade limit = grade_as_pointer(snapshot, word, offset, length);
	grade = MIN(grade, limit);
	bool is_tiny = object->flags & PIECE_SIZED && object->size <= SMALLEST_ALLOCATION_BYTES;
	bool is_sure = is_inline ? length >= 3 && is_padded(text, room) : length >= 2 || is_tiny;
	return is_sure ? grade : MIN(grade, TEXT_SLIGHT);
}

static struct found_text end_unseen(const struct snapshot_object *object, struct found_text found)
{
	found.grade = TEXT_UNSEEN;
	found.address = object->address;
	return found;
}

static struct found_text take_text(const struct snapshot *snapshot,
				   const struct snapshot_object *object, size_t offset,
				   bool is_inline, struct found_text found)
{
	if (object->flags & PIECE_PAGED_OUT &&
	    (offset >= object->size ||
	     !memchr(bytes_of(snapshot, object) + offset, 0, object->size - offset)))
		return end_unseen(object, found);
	if (offset >= object->size)
		return found;
	const char *text = bytes_of(snapshot, object) + offset;
	found.grade =
		is_inline && !*text ? TEXT_ABSENT : grade_text(snapshot, object, offset, is_inline);
	found.text = found.grade >= TEXT_ODD ? text : NULL;
	found.address = object->address + offset;
	return found;
}

static bool is_far(const struct snapshot_object *object, size_t offset)
{
	return !(object->flags & PIECE_SIZED) && offset >= NEAR_BYTES;
}

struct found_text snapshot_follow(const struct snapshot *snapshot, const struct name_path *path)
{
	const struct snapshot_object *object = snapshot->objects.items;
	struct found_text found = { TEXT_ABSENT, .objects = { object->address } };
	for (unsigned int hop = 0; hop < path->hop_count; hop++) {
		size_t offset = path->hops[hop];
		if (object->flags & PIECE_TEXT)
			return found;
		if (offset + 8 > object->size)
			return object->flags & PIECE_PAGED_OUT ? end_unseen(object, found) : found;
		uint64_t address = word_at(bytes_of(snapshot, object), offset);
		if (!address)
			return found;
		found.is_far = found.is_far || is_far(object, offset);
		found.objects[hop + 1] = address;
		object = object_at(snapshot, address);
		if (object)
			continue;
		bool is_unseen = may_be_pointer(address) && hop >= snapshot->whole_hops;
		found.grade = is_unseen ? TEXT_UNSEEN : TEXT_DAMAGED;
		return found;
	}
	found.is_far = found.is_far || is_far(object, path->offset);
	return take_text(snapshot, object, path->offset, path->offset || !path->hop_count, found);
}

struct found_text snapshot_first_text(const struct snapshot *snapshot)
{
	return take_text(snapshot, snapshot->objects.items, 0, false,
			 (struct found_text){ TEXT_ABSENT });
}

bool snapshot_may_be_handle(const struct snapshot *snapshot, uint64_t address)
{
	const struct snapshot_object *handle = snapshot->objects.items;
	const struct snapshot_object *object = object_at(snapshot, address);
	if (!object || (object->flags ^ handle->flags) & PIECE_SIZED)
		return false;
	int difference = (int)object->size - (int)MIN(handle->size, MAX_OBJECT_BYTES);
	return !(handle->flags & PIECE_SIZED) || abs(difference) <= ALLOCATION_SLACK_BYTES;
}

bool snapshot_has_sharer(const struct snapshot *snapshot, size_t offset)
{
	const struct snapshot_object *handle = snapshot->objects.items;
	vector_for_each(object, &snapshot->objects) {
		if (object->address != handle->address && object->flags & PIECE_SIZED &&
		    offset + 8 <= MIN(object->size, handle->size) &&
		    word_at(bytes_of(snapshot, object), offset) ==
			    word_at(bytes_of(snapshot, handle), offset) &&
		    snapshot_may_be_handle(snapshot, object->address))
			return true;
	}
	return false;
}

bool snapshot_leads_back(const struct snapshot *snapshot, uint64_t address)
{
	const struct snapshot_object *object = object_at(snapshot, address);
	for (size_t offset = 0; object && offset + 8 <= object->size; offset += 8) {
		if (word_at(bytes_of(snapshot, object), offset) == snapshot->objects.items->address)
			return true;
	}
	return false;
}

size_t snapshot_count_holes(const struct snapshot *snapshot)
{
	size_t count = 0;
	vector_for_each(object, &snapshot->objects)
		count += !!(object->flags & PIECE_PAGED_OUT);
	return count;
}

bool paths_have(const path_vector *paths, const struct name_path *wanted)
{
	vector_for_each(path, paths) {
		if (paths_are_equal(path, wanted))
			return true;
	}
	return false;
}

struct visit {
	const struct snapshot_object *object;
	struct name_path path;
	uint64_t referrer;
};

struct listing {
	const struct snapshot *snapshot;
	path_vector *paths;
	size_t texts_left;
	VECTOR(struct visit) visits;
	hole_vector *holes; /* Or NULL. */
};

static void list_text(struct listing *listing, struct name_path path)
{
	if (!listing->texts_left)
		return;
	struct found_text found = snapshot_follow(listing->snapshot, &path);
	if (!found.text)
		return;
	listing->texts_left--;
	if (!paths_have(listing->paths, &path))
		vector_push(listing->paths, path);
}

static bool is_visited(const struct listing *listing, const struct snapshot_object *object)
{
	vector_for_each(visit, &listing->visits) {
		if (visit->object == object)
			return true;
	}
	return false;
}

/* Small numbers are single letters, so only an array's padding makes a name of one. */
static bool may_start_inline(const char *bytes, size_t offset, size_t size)
{
	if (!is_letter(bytes[offset]) || (offset && (signed char)bytes[offset - 1] > ' '))
		return false;
	size_t length = strnlen(bytes + offset, size - offset);
	return length < size - offset && (length >= 3 || is_padded(bytes + offset, size - offset));
}

static void list_hole(const struct listing *listing, struct visit visit)
{
	const struct snapshot_object *object = visit.object;
	if (!listing->holes || !(object->flags & PIECE_PAGED_OUT))
		return;
	/* Without a NUL, all of it may be the start of a text. */
	if (object->size && memchr(bytes_of(listing->snapshot, object), 0, object->size))
		visit.path.offset = object->size;
	vector_push(listing->holes, (struct hole){ object->address, visit.referrer, visit.path });
}

static void list_object(struct listing *listing, struct visit visit)
{
	const char *bytes = bytes_of(listing->snapshot, visit.object);
	for (size_t offset = 0; offset < visit.object->size; offset += TEXT_ALIGNMENT) {
		struct name_path path = visit.path;
		if ((offset || !path.hop_count) &&
		    may_start_inline(bytes, offset, visit.object->size)) {
			path.offset = offset;
			list_text(listing, path);
			path.offset = 0;
		}
		if (offset % 8 || offset + 8 > visit.object->size)
			continue;
		const struct snapshot_object *next =
			object_at(listing->snapshot, word_at(bytes, offset));
		if (!next)
			continue;
		path.hops[path.hop_count++] = offset;
		list_text(listing, path);
		struct visit onward = { next, path, visit.object->address + offset };
		list_hole(listing, onward);
		if (path.hop_count < MAX_PATH_HOPS && !(next->flags & PIECE_TEXT) &&
		    !is_visited(listing, next))
			vector_push(&listing->visits, onward);
	}
}

static void list_paths(const struct snapshot *snapshot, size_t max_texts, path_vector *paths,
		       hole_vector *holes)
{
	struct listing listing = { snapshot, paths, max_texts, .holes = holes };
	vector_push(&listing.visits, (struct visit){ snapshot->objects.items });
	list_hole(&listing, listing.visits.items[0]);
	for (size_t i = 0; i < listing.visits.count && listing.texts_left; i++)
		list_object(&listing, listing.visits.items[i]);
	vector_deinit(&listing.visits);
}

void snapshot_list_paths(const struct snapshot *snapshot, path_vector *paths)
{
	hole_vector holes = { 0 };
	list_paths(snapshot, MAX_PATHS, paths, &holes);
	for (size_t i = 0; i < MIN(holes.count, MAX_PATHS); i++) {
		if (!paths_have(paths, &holes.items[i].path))
			vector_push(paths, holes.items[i].path);
	}
	vector_deinit(&holes);
}

void snapshot_list_holes(const struct snapshot *snapshot, hole_vector *holes)
{
	path_vector paths = { 0 };
	list_paths(snapshot, MAX_PATHS, &paths, holes);
	vector_deinit(&paths);
}

bool snapshot_has_text(const struct snapshot *snapshot)
{
	path_vector paths = { 0 };
	list_paths(snapshot, 1, &paths, NULL);
	bool has_text = paths.count;
	vector_deinit(&paths);
	return has_text;
}
