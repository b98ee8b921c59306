#include "agent/nvtx_texts.h"

#include <stdlib.h>
#include <string.h>

enum { PLACES = 1 << 16, PROBED_PLACES = 64, MAX_KEPT_BYTES = 8 << 20 };

/* Nothing is ever freed, so readers need no lock. */
static struct entry {
	_Atomic uint64_t key;
	const char *_Atomic text;
} entries[PLACES];
static _Atomic size_t kept_bytes;

static size_t put_utf8(uint32_t character, char *out)
{
	if (character > 0x10ffff)
		character = 0xfffd;
	if (character < 0x80) {
		*out = (char)character;
		return 1;
	}
	size_t size = character < 0x800 ? 2 : character < 0x10000 ? 3 : 4;
	for (size_t i = size; --i; character >>= 6)
		out[i] = (char)(0x80 | (character & 0x3f));
	*out = (char)(0xf00 >> size | character);
	return size;
}

/* The C library's conversion would depend on the program's locale. */
const char *nvtx_text_of_wide(const wchar_t *wide, struct utf8_text *buffer)
{
	if (!wide)
		return NULL;
	size_t size = 0;
	for (; *wide && size <= AGENT_MAX_LABEL_BYTES; wide++)
		size += put_utf8((uint32_t)*wide, buffer->bytes + size);
	buffer->bytes[size] = '\0';
	return buffer->bytes;
}

static struct entry *entry_of(const void *domain, const void *handle, bool creates)
{
	const void *pair[] = { domain, handle };
	uint64_t key = hash_text((const char *)pair, sizeof(pair));
	for (size_t attempt = 0; attempt < PROBED_PLACES; attempt++) {
		struct entry *entry = &entries[((key >> 1) + attempt) % PLACES];
		uint64_t there = entry->key;
		if (!there &&
		    (!creates || atomic_compare_exchange_strong(&entry->key, &there, key)))
			return creates ? entry : NULL;
		if (there == key)
			return entry;
	}
	return NULL;
}

const void *nvtx_texts_keep(const void *domain, const void *handle, const char *text)
{
	if (!text)
		return handle;
	size_t size = strnlen(text, AGENT_MAX_LABEL_BYTES + 1);
	/* The same text gets the same handle, so registering it in a loop takes no more memory. */
	if (!handle)
		handle = (const void *)hash_text(text, size);
	struct entry *entry = entry_of(domain, handle, true);
	const char *old = entry ? entry->text : NULL;
	if (entry && !(old && !strncmp(old, text, AGENT_MAX_LABEL_BYTES + 1)))
		entry->text = atomic_fetch_add(&kept_bytes, size) <= MAX_KEPT_BYTES
				      ? strndup(text, size)
				      : NULL;
	return handle;
}

const char *nvtx_texts_find(const void *domain, const void *handle)
{
	const struct entry *entry = handle ? entry_of(domain, handle, false) : NULL;
	return entry ? entry->text : NULL;
}
