/* Matches begin and end events in order of time, since a file may have them in any. */
#include "formats/kineto/read_state.h"

enum { MAX_OPEN_BYTES = 64 << 20 };

struct open_mark {
	struct open_mark *outer;
	struct sort_key key;
	struct mark mark;
	size_t size;
	char body[];
};

struct pairing {
	struct loader *loader;
	struct hashmap innermost;
	size_t open_bytes;
};

/* Frees it, and leaves its body in the loader's for further arguments. */
static struct open_mark close_mark(struct pairing *pairing, struct open_mark *open, int64_t time)
{
	struct open_mark closed = *open;
	closed.key.length = time - open->key.time;
	pairing->loader->body.count = 0;
	vector_append(&pairing->loader->body, open->body, open->size);
	pairing->open_bytes -= sizeof(*open) + open->size;
	free(open);
	return closed;
}

static struct error *take_mark(struct pairing *pairing, const struct sorted_record *record)
{
	struct loader *loader = pairing->loader;
	struct mark mark;
	memcpy(&mark, record->bytes, sizeof(mark));
	const char *body = record->bytes + sizeof(mark);
	size_t size = record->size - sizeof(mark);
	struct open_mark *open = hashmap_remove(&pairing->innermost, mark.pair);
	if (!mark.is_end) {
		struct open_mark *inner = must_calloc(1, sizeof(*inner) + size);
		*inner = (struct open_mark){ open, record->key, mark, size };
		memcpy(inner->body, body, size);
		hashmap_put(&pairing->innermost, mark.pair, inner);
		pairing->open_bytes += sizeof(*inner) + size;
	} else if (!open) {
		flaws_note(&loader->flaws, FLAW_NO_BEGIN, mark.position, (struct json_text){ 0 });
	} else {
		if (open->outer)
			hashmap_put(&pairing->innermost, mark.pair, open->outer);
		struct open_mark closed = close_mark(pairing, open, record->key.time);
		vector_append(&loader->body, body, size);
		loader_add_record(loader, closed.key, &closed.mark.head, &loader->body);
	}
	if (pairing->open_bytes <= MAX_OPEN_BYTES)
		return NULL;
	return error_at(mark.position,
			"begin events that have not ended exceed the limit of %d MiB",
			MAX_OPEN_BYTES >> 20);
}

static void close_unended(struct pairing *pairing, struct open_mark *open)
{
	static const char key[] = "incomplete", reason[] = "the trace has no end event for it";
	static const struct json_member note = {
		{ key, sizeof(key) - 1 },
		{ JSON_TEXT, { reason, sizeof(reason) - 1 } },
	};
	struct loader *loader = pairing->loader;
	while (open) {
		struct open_mark closed = close_mark(pairing, open, loader->trace->latest_ns);
		flaws_note(&loader->flaws, FLAW_NO_END, closed.mark.position,
			   (struct json_text){ 0 });
		packed_put_argument(&loader->body, &loader->trace->texts, &note);
		loader_add_record(loader, closed.key, &closed.mark.head, &loader->body);
		open = closed.outer;
	}
}

struct error *loader_pair_marks(struct loader *loader)
{
	struct pairing pairing = { loader };
	struct error *err = NULL;
	sorter_rewind(loader->marks);
	for (const struct sorted_record *record; !err && (record = sorter_next(loader->marks));)
		err = take_mark(&pairing, record);
	hashmap_for_each(entry, &pairing.innermost)
		close_unended(&pairing, entry->value);
	hashmap_deinit(&pairing.innermost);
	return err;
}
