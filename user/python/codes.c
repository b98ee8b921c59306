#include "python/codes.h"

#include "base/text.h"
#include "python/line_table.h"

enum {
	GENERATION_BYTES = 8 << 20,
	CODE_OVERHEAD_BYTES = 160,
	/* How Python keeps a byte of a file name that is not UTF-8. */
	ESCAPED_BYTES = 0xdc00,
};

static void destroy_code(struct python_code *code)
{
	if (!code)
		return;
	free(code->name);
	free(code->file);
	vector_deinit(&code->lines);
	free(code);
}

static void destroy_generation(struct hashmap *codes)
{
	hashmap_for_each(entry, codes)
		destroy_code(entry->value);
	hashmap_deinit(codes);
}

void python_codes_deinit(struct python_codes *codes)
{
	destroy_generation(&codes->newer);
	destroy_generation(&codes->older);
	codes->newer_bytes = 0;
}

void python_code_draft_deinit(struct python_code_draft *draft)
{
	for (int part = 0; part < PYTHON_PARTS; part++)
		free(draft->parts[part].items);
	memset(draft, 0, sizeof(*draft));
}

static void append_utf8(byte_vector *text, uint32_t character)
{
	if (character < 0x80 || (character & ~0x7f) == (ESCAPED_BYTES | 0x80)) {
		vector_push(text, (char)character);
		return;
	}
	int more = character < 0x800 ? 1 : character < 0x10000 ? 2 : 3;
	vector_push(text, (char)(0xff80 >> more | (character >> 6 * more & 0x3f)));
	while (more--)
		vector_push(text, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

static char *decode_string(const struct python_code_draft *draft, enum python_part part)
{
	struct cursor characters = cursor_over(draft->parts[part].items, draft->parts[part].count);
	byte_vector text = { 0 };
	while (cursor_left(&characters))
		append_utf8(&text, cursor_unsigned(&characters, draft->character_bytes[part]));
	vector_push(&text, '\0');
	char *valid = text_valid_utf8(text.items);
	vector_deinit(&text);
	return valid;
}

static void keep(struct python_codes *codes, uint64_t id, struct python_code *code)
{
	struct python_code *replaced = hashmap_put(&codes->newer, id, code);
	if (!replaced)
		codes->newer_bytes += strlen(code->name) + strlen(code->file) +
				      code->lines.capacity + CODE_OVERHEAD_BYTES;
	destroy_code(replaced);
}

static void finish_draft(struct python_codes *codes, struct python_code_draft *draft,
			 const struct python_chunk *last)
{
	if (codes->newer_bytes > GENERATION_BYTES) {
		destroy_generation(&codes->older);
		*codes = (struct python_codes){ .older = codes->newer };
	}
	struct python_code *code = NEW(struct python_code);
	*code = (struct python_code){ decode_string(draft, PYTHON_NAME),
				      decode_string(draft, PYTHON_FILE), draft->parts[PYTHON_LINES],
				      last->first_line, last->minor_version };
	draft->parts[PYTHON_LINES] = (byte_vector){ 0 };
	keep(codes, draft->id, code);
	python_code_draft_deinit(draft);
}

/* The code of frozen modules is data of the interpreter's file, and may not be paged in. */
static bool append_from_file(byte_vector *part, const struct address_space *space, uint64_t address,
			     size_t size)
{
	const struct mapping *mapping = address_space_find(space, address);
	vector_reserve(part, size);
	if (!mapping || module_read(mapping->module, address - mapping->bias,
				    part->items + part->count, size) != size)
		return false;
	part->count += size;
	return true;
}

void python_codes_add(struct python_codes *codes, struct python_code_draft *draft,
		      const struct address_space *space, const struct python_chunk *chunk,
		      const void *bytes)
{
	if (chunk->part == PYTHON_NAME && !chunk->offset) {
		python_code_draft_deinit(draft);
		draft->id = chunk->id;
	}
	byte_vector *part = &draft->parts[draft->next_part];
	bool is_next = chunk->id == draft->id && chunk->part == draft->next_part &&
		       chunk->offset == part->count;
	if (!is_next ||
	    (chunk->is_unread &&
	     !append_from_file(part, space, chunk->address + chunk->offset, chunk->size))) {
		python_code_draft_deinit(draft);
		return;
	}
	if (!chunk->is_unread)
		vector_append(part, bytes, chunk->size);
	draft->character_bytes[chunk->part] = chunk->character_bytes;
	if (part->count >= chunk->part_size && ++draft->next_part == PYTHON_PARTS)
		finish_draft(codes, draft, chunk);
}

const struct python_code *python_codes_find(struct python_codes *codes, uint64_t id)
{
	struct python_code *code = hashmap_get(&codes->newer, id);
	if (!code && (code = hashmap_remove(&codes->older, id)))
		keep(codes, id, code);
	return code;
}

int python_code_line(const struct python_code *code, uint32_t position)
{
	if (position == PYTHON_NO_POSITION)
		return 0;
	return python_line_at(code->minor_version,
			      cursor_over(code->lines.items, code->lines.count), code->first_line,
			      position);
}

bool python_code_is_shim(const struct python_code *code)
{
	/* From 3.13, it checks what a constructor returns. */
	return !code->first_line && !strcmp(code->name, "__init__") &&
	       !strcmp(code->file, "__init__");
}
