/*
 * Gives each Python code object an id, and sends its name, file and line table the first time.
 *
 * User space could not read them in time: the code may be freed, or the process gone, a moment
 * later. The address alone is no id either, because CPython hands it out again at once.
 */
#pragma once

#include "python_scratch.bpf.h"

enum {
	CODE_BUCKET_BITS = 13,
	/* Of each part, this much goes into the id. */
	HASHED_WORDS = 32,
	/*
	 * A read for each frame would be most of a call's cost. So a function that has lasted is
	 * taken on trust for a small part of its age. Top-level code never is, because it is freed
	 * as soon as it has run.
	 */
	HEADER_TRUST_SHIFT = 12,
	MAX_HEADER_TRUST_NS = 250000,
	CODE_IS_FUNCTION = 1,
	/* Before 3.12, new code can have the very header of the old, pointers and all. */
	TEXT_TRUST_SHIFT = 8,
	MAX_TEXT_TRUST_NS = 10000000,
	/* Code in use is sent again after this long, so that user space may forget the rest. */
	CODE_LIFETIME_SHIFT = 32,
	CODE_TYPE_NAME = 'c' | 'o' << 8 | 'd' << 16 | 'e' << 24,
	/* The state of a string object. */
	STRING_KIND_MASK = 7,
	STRING_COMPACT = 1 << 3,
	STRING_ASCII = 1 << 4,
};

struct code_bucket known_codes[1 << CODE_BUCKET_BITS];

static __always_inline __u64 code_field(const struct python_scratch *scratch, __u64 offset)
{
	return scratch->code[AT_MOST(offset / 8, CODE_WORDS - 1)];
}

static __always_inline __u32 code_small_field(const struct python_scratch *scratch, __u64 offset)
{
	return code_field(scratch, offset) >> (offset & 4) * 8;
}

/* Says where the text of a part is, in the scratch chunk. */
__noinline int locate_part(struct python_scratch *scratch, const struct python_layout *layout,
			   __u32 part)
{
	if (!scratch || !layout)
		return false;
	struct python_chunk *chunk = &scratch->record.chunk;
	chunk->part = part;
	chunk->character_bytes = 1;
	if (part == PYTHON_LINES) {
		__u64 bytes = code_field(scratch, layout->code_lines);
		chunk->address = bytes + layout->bytes_data;
		chunk->part_size =
			AT_MOST(read_user_word(bytes + layout->bytes_size), MAX_PYTHON_LINES_BYTES);
		return true;
	}

	__u64 string =
		code_field(scratch, part == PYTHON_NAME ? layout->code_name : layout->code_file);
	__u64 state = read_user_word(string + layout->string_state) >> layout->string_state_shift;
	__u64 size = read_user_word(string + layout->string_length) * (state & STRING_KIND_MASK);
	chunk->character_bytes = state & STRING_KIND_MASK;
	chunk->address =
		string + (state & STRING_ASCII ? layout->ascii_data : layout->unicode_data);
	/* An instance of a subclass of str points to its text. */
	if (!(state & STRING_COMPACT))
		chunk->address = read_user_word(string + layout->unicode_data);
	chunk->part_size = part == PYTHON_NAME ? AT_MOST(size, MAX_PYTHON_NAME_BYTES)
					       : AT_MOST(size, MAX_PYTHON_FILE_BYTES);
	return chunk->character_bytes != 0;
}

/* Mixes the end of the part that was located into scratch->code_id: paths differ most there. */
__noinline int hash_part(struct python_scratch *scratch)
{
	if (!scratch)
		return 0;
	struct python_chunk_record *record = &scratch->record;
	__u64 size = AT_MOST(record->chunk.part_size, HASHED_WORDS * 8);
	__builtin_memset(record->words, 0, HASHED_WORDS * 8UL);
	bpf_probe_read_user(record->words, size,
			    (void *)(record->chunk.address + record->chunk.part_size - size));
	__u64 hash = hash_mix(scratch->code_id, record->chunk.part_size);
	for (__u64 i = 0; i < HASHED_WORDS && i * 8 < size; i++)
		hash = hash_mix(hash, record->words[i]);
	scratch->code_id = hash;
	return 0;
}

__noinline int send_chunk(struct python_scratch *scratch)
{
	if (!scratch)
		return false;
	struct python_chunk_record *record = &scratch->record;
	struct python_chunk *chunk = &record->chunk;
	__u64 size = AT_MOST(chunk->part_size - chunk->offset, PYTHON_CHUNK_BYTES);
	chunk->size = size;
	chunk->is_unread = bpf_probe_read_user(record->words, size,
					       (void *)(chunk->address + chunk->offset)) != 0;
	return ring_send_extra(record, sizeof(*record) - sizeof(record->words) + size);
}

__noinline int send_part(struct python_scratch *scratch)
{
	if (!scratch)
		return false;
	struct python_chunk *chunk = &scratch->record.chunk;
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

static __always_inline bool is_code_object(const struct python_scratch *scratch,
					   const struct python_layout *layout)
{
	__u64 name = read_user_word(code_field(scratch, layout->object_type) + layout->type_name);
	/* The name is constant data, whose page a forked child may not have touched yet. */
	__u64 text = read_user_word(name);
	return name && (!text || (text & 0xffffffffff) == CODE_TYPE_NAME);
}

/* Sets scratch->code_id from the header's hash and the texts. */
static __always_inline bool hash_texts(struct python_scratch *scratch,
				       const struct python_layout *layout, __u64 header_hash)
{
	scratch->code_id = header_hash;
	for (int part = 0; part < PYTHON_PARTS; part++) {
		if (!locate_part(scratch, layout, part))
			return false;
		hash_part(scratch);
	}
	scratch->code_id = PYTHON_FRAME_ID(scratch->code_id) ?: 1;
	return true;
}

static __always_inline bool send_code(struct python_scratch *scratch,
				      const struct python_layout *layout)
{
	struct python_chunk *chunk = &scratch->record.chunk;
	chunk->id = scratch->code_id;
	chunk->first_line = code_small_field(scratch, layout->code_first_line);
	chunk->minor_version = layout->minor_version;
	for (int part = 0; part < PYTHON_PARTS; part++) {
		if (!locate_part(scratch, layout, part) || !send_part(scratch))
			return false;
	}
	return true;
}

static __always_inline __u64 hash_header(const struct python_scratch *scratch,
					 const struct python_layout *layout, __u64 key)
{
	__u64 hash = hash_mix(key, code_field(scratch, layout->object_type));
	hash = hash_mix(hash, code_field(scratch, layout->code_name));
	hash = hash_mix(hash, code_field(scratch, layout->code_file));
	hash = hash_mix(hash, code_field(scratch, layout->code_lines));
	return hash_mix(hash, (__u64)code_small_field(scratch, layout->code_version) << 32 |
				      code_small_field(scratch, layout->code_first_line));
}

static __always_inline __u64 header_trust_ns(__u64 age_ns)
{
	return AT_MOST(age_ns >> HEADER_TRUST_SHIFT, MAX_HEADER_TRUST_NS);
}

static __always_inline __u64 text_trust_ns(const struct python_layout *layout, bool is_function,
					   __u64 age_ns)
{
	if (layout->minor_version >= 12)
		return MAX_TEXT_TRUST_NS;
	return is_function ? AT_MOST(age_ns >> TEXT_TRUST_SHIFT, MAX_TEXT_TRUST_NS)
			   : header_trust_ns(age_ns);
}

/* Sets scratch->code_id from the target's memory, and brings `known` up to date. */
__noinline int check_code(struct python_scratch *scratch, const struct python_layout *layout,
			  __u64 address, struct known_code *known)
{
	if (!scratch || !layout || !known ||
	    bpf_probe_read_user(scratch->code, sizeof(scratch->code), (void *)address))
		return STACK_UNREADABLE;
	__u64 key = scratch->salt ^ address, now_ns = scratch->now_ns;
	__u64 header_hash = hash_header(scratch, layout, key);
	struct known_code code = *known;
	bool is_same = (code.key_xor_id ^ code.id) == key && code.header_hash == header_hash;
	__u64 age_ns = is_same && now_ns > code.first_ns ? now_ns - code.first_ns : 0;
	bool is_function = code_small_field(scratch, layout->code_flags) & CODE_IS_FUNCTION;

	scratch->code_id = code.id;
	if (!is_same || now_ns > code.texts_trusted_ns) {
		if (!is_code_object(scratch, layout) || !hash_texts(scratch, layout, header_hash))
			return STACK_UNREADABLE;
		is_same = is_same && scratch->code_id == code.id;
		if (!is_same || (code.sent_ns ^ now_ns) >> CODE_LIFETIME_SHIFT) {
			if (send_code(scratch, layout))
				code.sent_ns = now_ns;
			else if (!is_same)
				return STACK_NO_ROOM;
		}
		age_ns = is_same ? age_ns : 0;
		code.texts_trusted_ns = now_ns + text_trust_ns(layout, is_function, age_ns);
	}
	code.id = scratch->code_id;
	code.key_xor_id = key ^ code.id;
	code.header_hash = header_hash;
	code.first_ns = now_ns - age_ns;
	code.trusted_ns = now_ns + (is_function ? header_trust_ns(age_ns) : 0);
	*known = code;
	return STACK_GOES_ON;
}

/* The entry that has this key, or else the one to replace. */
static __always_inline struct known_code *find_code(__u64 key)
{
	struct known_code *ways = known_codes[key * HASH_FACTOR >> (64 - CODE_BUCKET_BITS)].ways;
	if (UNLIKELY((ways[0].key_xor_id ^ ways[0].id) != key) &&
	    ((ways[1].key_xor_id ^ ways[1].id) == key || ways[1].trusted_ns < ways[0].trusted_ns))
		return &ways[1];
	return &ways[0];
}

/* 0 if the code has to be checked. That is once for each walk at most. */
static __always_inline __u64 trusted_code_id(const struct python_scratch *scratch, __u64 address)
{
	__u64 key = scratch->salt ^ address;
	const volatile struct known_code *known = find_code(key);
	__u64 id = known->id;
	return (known->key_xor_id ^ id) == key && scratch->now_ns <= known->trusted_ns ? id : 0;
}

/* Sets scratch->code_id. Returns STACK_GOES_ON, or why there is none. */
static __always_inline int identify_code(struct python_scratch *scratch,
					 const struct python_layout *layout, __u64 address)
{
	scratch->code_id = trusted_code_id(scratch, address);
	return scratch->code_id
		       ? STACK_GOES_ON
		       : check_code(scratch, layout, address, find_code(scratch->salt ^ address));
}
