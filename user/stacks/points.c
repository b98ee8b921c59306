#include "stacks/points.h"

#include "arch/code.h"
#include "base/text.h"
#include "symbols/named_frames.h"

enum { FULL_BYTES = 32 << 20, ENTRY_OVERHEAD_BYTES = 64 };

struct points {
	unsigned int references;
	struct symbolizer *symbolizer;
	size_t bytes;
	struct hashmap native, python;
	struct hashmap mappings, rows; /* By their hashes. */
};

struct points *points_create(struct symbolizer *symbolizer)
{
	struct points *points = NEW(struct points);
	points->symbolizer = symbolizer;
	return points_retain(points);
}

struct points *points_retain(struct points *points)
{
	if (points)
		points->references++;
	return points;
}

void points_release(struct points *points)
{
	if (!points || --points->references)
		return;
	hashmap_for_each(entry, &points->native) {
		struct point *point = entry->value;
		module_release(point->module);
		lookup_release(point->function);
		lookup_release(point->source);
		free(point->frames);
	}
	hashmap_for_each(entry, &points->python)
		free((char *)((struct point *)entry->value)->bare.function);
	hashmap_for_each(entry, &points->mappings)
		free((char *)((struct code_mapping *)entry->value)->path);
	hashmap_free_all(&points->native);
	hashmap_free_all(&points->python);
	hashmap_free_all(&points->mappings);
	hashmap_free_all(&points->rows);
	free(points);
}

bool points_are_many(const struct points *points)
{
	return points->bytes > FULL_BYTES;
}

bool points_any_between(const struct points *points, uint64_t start, uint64_t end)
{
	hashmap_for_each(entry, &points->mappings) {
		const struct code_mapping *mapping = entry->value;
		if (mapping->start < end && start < mapping->end)
			return true;
	}
	return false;
}

static void *add_copy(struct points *points, struct hashmap *map, uint64_t key, const void *value,
		      size_t size)
{
	void *entry = memcpy(must_calloc(1, size), value, size);
	points->bytes += size + ENTRY_OVERHEAD_BYTES;
	hashmap_put(map, key, entry);
	return entry;
}

static const struct code_mapping *keep_mapping(struct points *points, struct code_mapping mapping)
{
	code_mapping_seal(&mapping);
	const struct code_mapping *known = hashmap_get(&points->mappings, mapping.hash);
	if (known)
		return known;
	mapping.path = text_valid_utf8(mapping.path);
	points->bytes += strlen(mapping.path);
	return add_copy(points, &points->mappings, mapping.hash, &mapping, sizeof(mapping));
}

static const struct code_mapping *keep_native_mapping(struct points *points,
						      const struct mapping *mapping)
{
	const struct module *module = mapping->module;
	struct code_mapping code = { .start = mapping->start,
				     .end = mapping->end,
				     .file_offset = module ? mapping->file_offset : 0,
				     .path = module ? module->path : "[generated]" };
	if (module) {
		code.load_bias = mapping->start - mapping->file_offset - mapping->bias;
		code.build_id_size = module->build_id.size;
		memcpy(code.build_id, module->build_id.bytes, module->build_id.size);
	}
	return keep_mapping(points, code);
}

/* Rows are large, and few differ. */
static const struct unwind_row *keep_row(struct points *points, const struct unwind_row *row)
{
	uint64_t hash = hash_bytes(row, sizeof(*row), 0);
	const struct unwind_row *known = hashmap_get(&points->rows, hash);
	return known ? known : add_copy(points, &points->rows, hash, row, sizeof(*row));
}

struct point *points_get_native(struct points *points, const struct address_space *space,
				uint64_t address, bool is_interrupted)
{
	if (address & INTERRUPTED_BIT)
		return NULL;
	uint64_t key = address | (is_interrupted ? INTERRUPTED_BIT : 0);
	struct point *known = hashmap_get(&points->native, key);
	if (known)
		return known;

	/* A call may be the last instruction of its function. */
	uint64_t inside = address - !is_interrupted;
	const struct mapping *mapping = address_space_find_code(space, inside);
	if (!mapping)
		return NULL;
	struct module *module = mapping->module;
	uint64_t bias = module ? mapping->bias : mapping->start;
	struct unwind_row row;
	bool is_landing = module && unwind_row_of_landing(module, address - bias, &row);
	bool has_row = is_landing || unwind_row_find(module, inside - bias, &row);
	/* A signal handler, too, is made to return to the start of a function. */
	bool is_exact = is_interrupted || is_landing || (has_row && row.is_signal_frame);
	bool is_false = module && !is_exact && code_cannot_follow_call(module, address - bias);
	if (module && module_has_other_code(module))
		has_row = false;
	else if (is_false)
		return NULL;

	struct point point = {
		.address = address,
		.module = module_retain(module),
		.row = has_row ? keep_row(points, &row) : NULL,
		.rule = has_row ? unwind_row_to_rule(&row)
				: (union frame_rule){ .kind = RULE_NEEDS_COPY },
		.bare = { .elf_address = address - bias,
			  .mapping = keep_native_mapping(points, mapping) },
		.is_exact = is_exact,
	};
	frame_seal(&point.bare);
	return add_copy(points, &points->native, key, &point, sizeof(point));
}

struct point *points_get_python(struct points *points, const struct python_code *code,
				uint64_t word)
{
	struct point *known = hashmap_get(&points->python, word);
	if (known)
		return known;
	struct frame frame = {
		.function = must_strdup(code->name),
		.mapping = keep_mapping(points, (struct code_mapping){ .path = code->file }),
		.line = python_code_line(code, PYTHON_FRAME_POSITION(word)),
		.is_python = true,
	};
	frame.file = frame.mapping->path;
	frame.elf_address = frame.line;
	frame_seal(&frame);
	points->bytes += strlen(code->name);
	return add_copy(points, &points->python, word, &(struct point){ .bare = frame },
			sizeof(struct point));
}

void points_ask(struct points *points, struct point *point)
{
	if (!point->module || point->function)
		return;
	uint64_t inside = point->bare.elf_address - !point->is_exact;
	point->function =
		symbolizer_ask(points->symbolizer, LOOKUP_FUNCTION, point->module, inside);
	point->source = symbolizer_ask(points->symbolizer, LOOKUP_SOURCE, point->module, inside);
}

bool point_is_named(const struct point *point)
{
	return !lookup_is_pending(point->function) && !lookup_is_pending(point->source);
}

static void make_frames(struct points *points, struct point *point)
{
	point->frames = named_frames_create(&point->named, point->source, &point->frame_count);
	for (size_t i = 0; i < lookup_count(point->source); i++) {
		const struct source_place *place = &point->source->places.items[i];
		points->bytes += sizeof(struct frame) + sizeof(*place) +
				 (place->function ? strlen(place->function) : 0) +
				 (place->file ? strlen(place->file) : 0);
	}
}

size_t points_frames_of(struct points *points, struct point *point, const struct frame **frames_out)
{
	if (!point->function || lookup_is_pending(point->function)) {
		*frames_out = &point->bare;
		return 1;
	}
	if (!point->named.mapping) {
		point->named = point->bare;
		if (lookup_count(point->function))
			point->named.function = point->function->places.items[0].function;
		frame_seal(&point->named);
		points->bytes += 2 * sizeof(struct lookup) +
				 (point->named.function ? strlen(point->named.function) : 0);
	}
	if (!point->frames && point_is_named(point))
		make_frames(points, point);
	*frames_out = point->frames ? point->frames : &point->named;
	return point->frames ? point->frame_count : 1;
}
