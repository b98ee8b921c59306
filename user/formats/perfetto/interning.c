#include "formats/perfetto/interning.h"

#include <inttypes.h>
#include <stdio.h>

void interning_deinit(struct interning *interning)
{
	hashmap_deinit(&interning->ids);
	vector_deinit(&interning->added);
}

/* All tables share one map and one series of ids. User addresses leave the top byte free. */
static uint64_t table_key(unsigned int table, uint64_t key)
{
	return key ^ (uint64_t)table << 56;
}

uint64_t interning_find(const struct interning *interning, unsigned int table, uint64_t key)
{
	return hashmap_get_number(&interning->ids, table_key(table, key));
}

uint64_t interning_begin(struct interning *interning, unsigned int table, uint64_t key,
			 size_t *entry_out)
{
	uint64_t id = interning->ids.count + 1;
	hashmap_put_number(&interning->ids, table_key(table, key), id);
	*entry_out = proto_begin(&interning->added, table);
	proto_number(&interning->added, ENTRY_IID, id);
	return id;
}

static uint64_t define_bytes(struct interning *interning, unsigned int table, uint64_t key,
			     const void *bytes, size_t size)
{
	size_t entry;
	uint64_t id = interning_begin(interning, table, key, &entry);
	proto_bytes(&interning->added, ENTRY_TEXT, bytes, size);
	proto_end(&interning->added, entry);
	return id;
}

static uint64_t intern_bytes(struct interning *interning, unsigned int table, const void *bytes,
			     size_t size)
{
	uint64_t key = hash_bytes(bytes, size, 0);
	uint64_t id = interning_find(interning, table, key);
	return id ? id : define_bytes(interning, table, key, bytes, size);
}

uint64_t intern_text(struct interning *interning, unsigned int table, const char *text)
{
	return intern_bytes(interning, table, text, strlen(text));
}

uint64_t intern_keyed_text(struct interning *interning, unsigned int table, uint64_t key,
			   const char *text)
{
	uint64_t id = interning_find(interning, table, key);
	return id ? id : define_bytes(interning, table, key, text, strlen(text));
}

uint64_t intern_shape(struct interning *interning, const uint64_t sizes[3])
{
	uint64_t key = hash_bytes(sizes, 3 * sizeof(*sizes), 0);
	uint64_t id = interning_find(interning, INTERNED_ANNOTATION_STRINGS, key);
	if (id)
		return id;
	char text[64];
	snprintf(text, sizeof(text), "%" PRIu64 ",%" PRIu64 ",%" PRIu64, sizes[0], sizes[1],
		 sizes[2]);
	return define_bytes(interning, INTERNED_ANNOTATION_STRINGS, key, text, strlen(text));
}

static uint64_t intern_mapping(struct interning *interning, const struct code_mapping *mapping)
{
	uint64_t id = interning_find(interning, INTERNED_MAPPINGS, mapping->hash);
	if (id)
		return id;

	VECTOR(uint64_t) part_ids = { 0 };
	for (const char *part = mapping->path; *(part += strspn(part, "/"));) {
		size_t size = strcspn(part, "/");
		vector_push(&part_ids, intern_bytes(interning, INTERNED_MAPPING_PATHS, part, size));
		part += size;
	}
	uint64_t build_id = intern_bytes(interning, INTERNED_BUILD_IDS, mapping->build_id,
					 mapping->build_id_size);

	size_t entry;
	byte_vector *out = &interning->added;
	id = interning_begin(interning, INTERNED_MAPPINGS, mapping->hash, &entry);
	proto_number(out, MAPPING_BUILD_ID_IID, build_id);
	proto_number(out, MAPPING_START, mapping->start);
	proto_number(out, MAPPING_END, mapping->end);
	proto_number(out, MAPPING_EXACT_OFFSET, mapping->file_offset);
	if (mapping->load_bias)
		proto_number(out, MAPPING_LOAD_BIAS, mapping->load_bias);
	vector_for_each(part_id, &part_ids)
		proto_number(out, MAPPING_PATH_IID, *part_id);
	proto_end(out, entry);
	vector_deinit(&part_ids);
	return id;
}

uint64_t intern_frame(struct interning *interning, const struct frame *frame)
{
	uint64_t id = interning_find(interning, INTERNED_FRAMES, frame->hash);
	if (id)
		return id;
	uint64_t mapping_id = intern_mapping(interning, frame->mapping);
	uint64_t function_id =
		frame->function ? intern_text(interning, INTERNED_FUNCTION_NAMES, frame->function)
				: 0;
	uint64_t file_id =
		frame->file ? intern_text(interning, INTERNED_SOURCE_PATHS, frame->file) : 0;

	size_t entry;
	id = interning_begin(interning, INTERNED_FRAMES, frame->hash, &entry);
	if (function_id)
		proto_number(&interning->added, FRAME_FUNCTION_IID, function_id);
	proto_number(&interning->added, FRAME_MAPPING_IID, mapping_id);
	proto_number(&interning->added, FRAME_REL_PC, frame->elf_address);
	if (file_id)
		proto_number(&interning->added, FRAME_SOURCE_PATH_IID, file_id);
	if (frame->line)
		proto_number(&interning->added, FRAME_LINE, frame->line);
	if (frame->knows_function_offset)
		proto_number(&interning->added, FRAME_FUNCTION_OFFSET, frame->function_offset);
	proto_end(&interning->added, entry);
	return id;
}

/* Stands at the root of a stack that is cut short, where a flame graph shows it. */
static uint64_t intern_cut(struct interning *interning, const char *reason)
{
	struct code_mapping mapping = { .path = "[gpuobs]" };
	AUTO_FREE char *name = must_format("[cut: %s]", reason);
	struct frame frame = { .function = name, .mapping = &mapping };
	code_mapping_seal(&mapping);
	frame_seal(&frame);
	return intern_frame(interning, &frame);
}

uint64_t intern_stack(struct interning *interning, const struct stack *stack)
{
	uint64_t id = interning_find(interning, INTERNED_CALLSTACKS, stack->hash);
	if (id)
		return id;
	/* Definitions cannot nest, so the frames go first. */
	for (size_t i = 0; i < stack->depth; i++)
		intern_frame(interning, stack->frames[i]);
	uint64_t cut_id = stack->cut ? intern_cut(interning, stack->cut) : 0;

	size_t entry;
	id = interning_begin(interning, INTERNED_CALLSTACKS, stack->hash, &entry);
	if (cut_id)
		proto_number(&interning->added, CALLSTACK_FRAME_IID, cut_id);
	for (size_t i = stack->depth; i--;)
		proto_number(&interning->added, CALLSTACK_FRAME_IID,
			     interning_find(interning, INTERNED_FRAMES, stack->frames[i]->hash));
	proto_end(&interning->added, entry);
	return id;
}
