#include "formats/perfetto/read_texts.h"

#include "base/hashmap.h"
#include "base/text.h"

/* Beyond any name that is written. */
enum { MAX_TEXT_BYTES = 64 << 10, MAX_CONSTANT_BYTES = 16 << 20, BYTES_PER_CONSTANT = 64 };

static struct hashmap constants;
static size_t constant_bytes;
bool read_constants_are_full;

char *read_text(struct proto_span bytes)
{
	AUTO_FREE char *copy = must_calloc(MIN(bytes.size, MAX_TEXT_BYTES) + 1, 1);
	if (bytes.size)
		memcpy(copy, bytes.bytes, MIN(bytes.size, MAX_TEXT_BYTES));
	return text_valid_utf8(copy);
}

const char *read_constant(const char *text)
{
	uint64_t hash = hash_string(text, 0);
	char *constant = hashmap_get(&constants, hash);
	if (constant)
		return constant;
	constant_bytes += strlen(text) + BYTES_PER_CONSTANT;
	read_constants_are_full = constant_bytes > MAX_CONSTANT_BYTES;
	if (read_constants_are_full)
		return "?";
	constant = must_strdup(text);
	hashmap_put(&constants, hash, constant);
	return constant;
}
