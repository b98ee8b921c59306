#include "formats/perfetto/interned_tables.h"

#include "base/text.h"
#include "formats/perfetto/fields.h"

/* Far beyond what is written. Without them, a small file could stand for any amount of text. */
enum { MAX_STACK_DEPTH = 1 << 14, MAX_PATH_BYTES = 64 << 10 };

struct entry {
	size_t size;
	char bytes[];
};

static uint64_t key_of(unsigned int table, uint64_t id)
{
	return hash_bytes(&id, sizeof(id), table);
}

void interned_tables_deinit(struct interned_tables *tables)
{
	hashmap_free_all(&tables->entries);
	hashmap_free_all(&tables->decoded);
}

bool interned_tables_add(struct interned_tables *tables, struct proto_span data)
{
	for (struct proto_field field; proto_read_field(&data, &field);) {
		uint64_t key = key_of(field.number, proto_find_number(field.content, ENTRY_IID));
		/* An id means one thing until its sequence starts afresh. */
		if (field.type != WIRE_BYTES || hashmap_get(&tables->entries, key))
			continue;
		struct entry *entry = must_calloc(1, sizeof(*entry) + field.content.size);
		entry->size = field.content.size;
		memcpy(entry->bytes, field.content.bytes, entry->size);
		hashmap_put(&tables->entries, key, entry);
	}
	return !data.size;
}

/* `decode` returns one block of memory, or NULL. */
static const void *decoded(struct interned_tables *tables, unsigned int table, uint64_t id,
			   void *(*decode)(struct interned_tables *, struct proto_span))
{
	uint64_t key = key_of(table, id);
	void *value = hashmap_get(&tables->decoded, key);
	const struct entry *entry = value ? NULL : hashmap_get(&tables->entries, key);
	if (entry && (value = decode(tables, (struct proto_span){ entry->bytes, entry->size })))
		hashmap_put(&tables->decoded, key, value);
	return value;
}

static void *decode_text(struct interned_tables *tables, struct proto_span message)
{
	(void)tables;
	struct proto_field text;
	if (!proto_find_field(message, ENTRY_TEXT, &text))
		return must_strdup("");
	AUTO_FREE char *bytes = must_format("%.*s", (int)text.content.size, text.content.bytes);
	return text_valid_utf8(bytes);
}

const char *interned_text(struct interned_tables *tables, unsigned int table, uint64_t id)
{
	return decoded(tables, table, id, decode_text);
}

static void *decode_mapping(struct interned_tables *tables, struct proto_span message)
{
	/* The path follows the structure. */
	byte_vector block = { 0 };
	struct code_mapping mapping = { .start = proto_find_number(message, MAPPING_START),
					.end = proto_find_number(message, MAPPING_END),
					.file_offset =
						proto_find_number(message, MAPPING_EXACT_OFFSET) };
	vector_append(&block, &mapping, sizeof(mapping));
	for (struct proto_field field; proto_read_field(&message, &field);) {
		if (field.number != MAPPING_PATH_IID)
			continue;
		const char *part = interned_text(tables, INTERNED_MAPPING_PATHS, field.value);
		if (!part || block.count > MAX_PATH_BYTES) {
			vector_deinit(&block);
			return NULL;
		}
		vector_push(&block, '/');
		vector_append(&block, part, strlen(part));
	}
	vector_push(&block, '\0');
	struct code_mapping *made = (void *)block.items;
	made->path = block.items + sizeof(mapping);
	code_mapping_seal(made);
	return made;
}

static void *decode_frame(struct interned_tables *tables, struct proto_span message)
{
	uint64_t function_id = proto_find_number(message, FRAME_FUNCTION_IID);
	uint64_t file_id = proto_find_number(message, FRAME_SOURCE_PATH_IID);
	struct frame frame = {
		.elf_address = proto_find_number(message, FRAME_REL_PC),
		.function = interned_text(tables, INTERNED_FUNCTION_NAMES, function_id),
		.file = interned_text(tables, INTERNED_SOURCE_PATHS, file_id),
		.line = (int)proto_find_number(message, FRAME_LINE),
		.mapping = decoded(tables, INTERNED_MAPPINGS,
				   proto_find_number(message, FRAME_MAPPING_IID), decode_mapping),
	};
	if (!frame.mapping || (function_id && !frame.function) || (file_id && !frame.file))
		return NULL;
	frame.is_python = frame.function && frame.file && !frame.mapping->end;
	frame_seal(&frame);
	return memcpy(NEW(struct frame), &frame, sizeof(frame));
}

static void *decode_stack(struct interned_tables *tables, struct proto_span message)
{
	/* The trace has the outermost frame first. */
	size_t capacity = MIN(message.size, MAX_STACK_DEPTH), depth = 0;
	AUTO_FREE const struct frame **frames = must_calloc(capacity + 1, sizeof(void *));
	for (struct proto_field field; proto_read_field(&message, &field);) {
		if (field.number != CALLSTACK_FRAME_IID)
			continue;
		const struct frame *frame =
			decoded(tables, INTERNED_FRAMES, field.value, decode_frame);
		if (!frame || depth == capacity)
			return NULL;
		frames[capacity - ++depth] = frame;
	}
	return stack_create(frames + capacity - depth, depth, NULL);
}

const struct stack *interned_stack(struct interned_tables *tables, uint64_t id)
{
	return decoded(tables, INTERNED_CALLSTACKS, id, decode_stack);
}
