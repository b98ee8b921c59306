/*
 * Gives each Python code object an id, and sends its name, file and line table the first time.
 *
 * User space could not read them in time: the code may be freed, or the process gone, a moment
 * later. The address alone is no id either, because CPython hands it out again at once.
 */
#pragma once

#include "stack_scratch.bpf.h"

enum {
	CODE_HEADER_WORDS = 20,
	CODE_BUCKET_BITS = 13,
	/* Of each part, this much goes into the id. */
	HASHED_WORDS = 32,
	/*
	 * Before 3.12, new code can have the very header of the code that it replaces, pointers and
	 * all. So the texts are read again after 1/1024 of the code's age, or this long at most.
	 */
	MAX_RECHECK_NS = 10000000,
	RECHECK_AGE_SHIFT = 10,
	/* Code in use is sent again after this long, so that user space may forget the rest. */
	CODE_LIFETIME_SHIFT = 32,
	CODE_TYPE_NAME = 'c' | 'o' << 8 | 'd' << 16 | 'e' << 24,
	/* The state of a string object. */
	STRING_KIND_MASK = 7,
	STRING_COMPACT = 1 << 3,
	STRING_ASCII = 1 << 4,
};

struct code_bucket known_codes[1 << CODE_BUCKET_BITS];

/* A code object on its way to an id. */
struct code_lookup {
	__u64 header[CODE_HEADER_WORDS];
	__u64 id;
};

static __always_inline __u64 code_field(const struct code_lookup *code, __u64 offset)
{
	return code->header[AT_MOST(offset / 8, CODE_HEADER_WORDS - 1)];
}

static __always_inline __u32 code_half_field(const struct code_lookup *code, __u64 offset)
{
	return code_field(code, offset) >> (offset & 4) * 8;
}

/* Says where the text of a part is, in the scratch chunk. */
__noinline int locate_part(struct stack_scratch *scratch, const struct python_layout *layout,
			   const struct code_lookup *code, __u32 part)
{
	if (!scratch || !layout || !code)
		return false;
	struct python_chunk *chunk = &scratch->chunk.chunk;
	chunk->part = part;
	chunk->character_bytes = 1;
	if (part == PYTHON_LINES) {
		__u64 bytes = code_field(code, layout->code_lines);
		chunk->address = bytes + layout->bytes_data;
		chunk->part_size =
			AT_MOST(read_user_word(bytes + layout->bytes_size), MAX_PYTHON_LINES_BYTES);
		return true;
	}

	__u64 string = code_field(code, part == PYTHON_NAME ? layout->code_name : layout->code_file);
	__u64 state = read_user_word(string + layout->string_state) >> layout->string_state_shift;
	__u64 size = read_user_word(string + layout->string_length) * (state & STRING_KIND_MASK);
	chunk->character_bytes = state & STRING_KIND_MASK;
	chunk->address = string + (state & STRING_ASCII ? layout->ascii_data : layout->unicode_data);
	/* An instance of a subclass of str points to its text. */
	if (!(state & STRING_COMPACT))
		chunk->address = read_user_word(string + layout->unicode_data);
	chunk->part_size = part == PYTHON_NAME ? AT_MOST(size, MAX_PYTHON_NAME_BYTES)
					       : AT_MOST(size, MAX_PYTHON_FILE_BYTES);
	return chunk->character_bytes != 0;
}

/* Mixes the end of the part that was located into code->id: paths differ most there. */
__noinline int hash_part(struct stack_scratch *scratch, struct code_lookup *code)
{
	if (!scratch || !code)
		return 0;
	struct python_chunk_record *record = &scratch->chunk;
	__u64 size = AT_MOST(record->chunk.part_size, HASHED_WORDS * 8);
	__builtin_memset(record->words, 0, HASHED_WORDS * 8UL);
	bpf_probe_read_user(record->words, size,
			    (void *)(record->chunk.address + record->chunk.part_size - size));
	__u64 hash = hash_mix(code->id, record->chunk.part_size);
	for (__u64 i = 0; i < HASHED_WORDS && i * 8 < size; i++)
		hash = hash_mix(hash, record->words[i]);
	code->id = hash;
	return 0;
}

__noinline int send_chunk(struct stack_scratch *scratch)
{
	if (!scratch)
		return false;
	struct python_chunk_record *record = &scratch->chunk;
	struct python_chunk *chunk = &record->chunk;
	__u64 size = AT_MOST(chunk->part_size - chunk->offset, PYTHON_CHUNK_BYTES);
	chunk->size = size;
	chunk->is_unread =
		bpf_probe_read_user(record->words, size, (void *)(chunk->address + chunk->offset)) !=
		0;
	return ring_send_extra(record, sizeof(*record) - sizeof(record->words) + size);
}

__noinline int send_part(struct stack_scratch *scratch)
{
	if (!scratch)
		return false;
	struct python_chunk *chunk = &scratch->chunk.chunk;
	chunk->offset = 0;
	for (int i = 0; i < MAX_PYTHON_LINES_BYTES / PYTHON_CHUNK_BYTES; i++) {
		if (!send_chunk(scratch))
			return false;
		chunk->offset += PYTHON_CHUNK_BYTES;
		if (chunk->offset >= chunk->part_size)
			break;
	}
	return true;
}

static __always_inline bool is_code_object(const struct python_layout *layout,
					   const struct code_lookup *code)
{
	__u64 name = read_user_word(code_field(code, layout->object_type) + layout->type_name);
	/* The name is constant data, whose page a forked child may not have touched yet. */
	__u64 text = read_user_word(name);
	return name && (!text || (text & 0xffffffffff) == CODE_TYPE_NAME);
}

/* Sets code->id from the texts, and sends them unless `known` shows that user space has them. */
__noinline int describe_code(struct stack_scratch *scratch, const struct python_layout *layout,
			     struct code_lookup *code, struct known_code *known)
{
	if (!scratch || !layout || !code || !known || !is_code_object(layout, code))
		return STACK_UNREADABLE;
	__u64 key = code->id, now_ns = scratch->now_ns;
	for (int part = 0; part < PYTHON_PARTS; part++) {
		if (!locate_part(scratch, layout, code, part))
			return STACK_UNREADABLE;
		hash_part(scratch, code);
	}
	__u64 id = code->id = PYTHON_FRAME_ID(code->id) ?: 1;
	bool is_new = known->id != id || known->key_xor_id != (key ^ id);

	if (is_new || (known->checked_ns ^ now_ns) >> CODE_LIFETIME_SHIFT) {
		struct python_chunk_record *record = &scratch->chunk;
		record->header = scratch->header;
		record->header.type = RECORD_PYTHON_CHUNK;
		record->chunk.id = id;
		record->chunk.first_line = code_half_field(code, layout->code_first_line);
		record->chunk.minor_version = layout->minor_version;
		for (int part = 0; part < PYTHON_PARTS; part++) {
			if (!locate_part(scratch, layout, code, part) || !send_part(scratch))
				return is_new ? STACK_NO_ROOM : STACK_GOES_ON;
		}
	}
	*known = (struct known_code){ key ^ id, id, is_new ? now_ns : known->first_ns, now_ns };
	return STACK_GOES_ON;
}

/* Sets code->id. Returns STACK_GOES_ON, or why there is none. */
static __always_inline int identify_code(struct stack_scratch *scratch,
					 const struct python_layout *layout, __u64 address,
					 struct code_lookup *code)
{
	if (bpf_probe_read_user(code->header, sizeof(code->header), (void *)address))
		return STACK_UNREADABLE;
	__u64 key = hash_mix(scratch->salt ^ address, code_field(code, layout->code_name) << 16);
	key = hash_mix(key ^ code_field(code, layout->code_file),
		       code_field(code, layout->code_lines) << 16);
	key = hash_mix(key ^ code_field(code, layout->object_type),
		       (__u64)code_half_field(code, layout->code_version) << 32 |
			       code_half_field(code, layout->code_first_line));

	struct known_code *ways = known_codes[key >> (64 - CODE_BUCKET_BITS)].ways;
	__u64 first_id = ways[0].id, second_id = ways[1].id;
	bool in_first = (ways[0].key_xor_id ^ first_id) == key;
	bool in_second = (ways[1].key_xor_id ^ second_id) == key;
	struct known_code *known =
		in_first || (!in_second && ways[0].checked_ns <= ways[1].checked_ns) ? &ways[0]
										     : &ways[1];
	__u64 trusted_ns =
		AT_MOST((known->checked_ns - known->first_ns) >> RECHECK_AGE_SHIFT, MAX_RECHECK_NS);
	if ((in_first || in_second) && scratch->now_ns <= known->checked_ns + trusted_ns) {
		code->id = in_first ? first_id : second_id;
		return STACK_GOES_ON;
	}
	code->id = key;
	return describe_code(scratch, layout, code, known);
}
