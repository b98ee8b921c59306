#include "runtimes/catalog.h"

#include <assert.h>
#include <pthread.h>

#include "base/hashmap.h"
#include "base/vector.h"

_Static_assert(CATEGORY_LAUNCH == (int)SPEC_LAUNCH, "BPF knows launches by this number");

static const struct runtime *const runtimes[] = {
	&cuda_runtime,
	&cuda_driver,
	&hip_runtime,
	&opencl_runtime,
};

static struct {
	VECTOR(struct probe) probes;
	struct hashmap id_after; /* From a symbol's hash to its id + 1. */
} catalog;

/* The word of the entry record that an argument goes to. */
static uint8_t place_argument(struct probe_spec *spec, uint8_t slot)
{
	if (slot < REGISTER_WORDS)
		return slot;
	uint8_t word = slot + 1;
	assert(word < ARGUMENT_WORDS);
	spec->stack_words = MAX(spec->stack_words, word - REGISTER_WORDS + 1);
	return word;
}

static bool is_in_memory(struct source source)
{
	return source.kind == SOURCE_MEMORY_64 || source.kind == SOURCE_MEMORY_32;
}

/* All fields behind one pointer are read at once. Returns the block's index. */
static uint8_t extend_block(struct probe_spec *spec, struct source source)
{
	uint8_t pointer_word = place_argument(spec, source.slot), index = 0;
	while (spec->blocks[index].word_count && spec->blocks[index].pointer_word != pointer_word) {
		index++;
		assert(index < MAX_BLOCKS);
	}
	struct block_spec *block = &spec->blocks[index];
	unsigned int start = source.offset & ~7U, end = start + 8;
	if (block->word_count) {
		end = MAX(end, block->offset + 8U * block->word_count);
		start = MIN(start, block->offset);
	}
	assert((end - start) / 8 <= MAX_BLOCK_WORDS);
	*block = (struct block_spec){ start, pointer_word, (end - start) / 8 };
	return index;
}

static void place_fields(struct probe *probe)
{
	for (int field = 0; field < FIELD_KINDS; field++) {
		struct source source = probe->row->fields[field];
		if (source.kind == SOURCE_NONE)
			continue;
		struct field_place place = { field };
		if (is_in_memory(source))
			place.block = extend_block(&probe->spec, source);
		else if (source.kind != SOURCE_CONSTANT)
			place.offset = 8 * place_argument(&probe->spec, source.slot);
		assert(probe->field_count < MAX_ROW_FIELDS);
		probe->fields[probe->field_count++] = place;
	}
}

/* The blocks follow the stack arguments, so those have to be known first. */
static void place_blocks(struct probe *probe)
{
	struct probe_spec *spec = &probe->spec;
	spec->value_words = REGISTER_WORDS + MAX(spec->stack_words, 1);
	for (int i = 0; i < MAX_BLOCKS; i++) {
		spec->blocks[i].first_word = spec->value_words;
		spec->value_words += spec->blocks[i].word_count;
	}
	for (struct field_place *place = probe->fields; place < probe->fields + probe->field_count;
	     place++) {
		struct source source = probe->row->fields[place->field];
		const struct block_spec *block = &spec->blocks[place->block];
		if (is_in_memory(source))
			place->offset = 8 * block->first_word + source.offset - block->offset;
	}
}

static void compile(struct probe *probe)
{
	const struct row *row = probe->row;
	struct probe_spec *spec = &probe->spec;
	spec->category = row->naming ? SPEC_BOOKKEEPING : row->category;
	spec->layer = probe->runtime->layer;
	place_fields(probe);
	if (row->fields[row_layer_field(row)].kind == SOURCE_WORD)
		spec->layer_word = place_argument(spec, row->fields[row_layer_field(row)].slot);
	if (row->out) {
		spec->out_word = place_argument(spec, row->out - 1);
		spec->out_size = row->flags & ROW_RETURNS_OBJECT ? 4 : 8;
	}
	if (row->fields[FIELD_NAME].kind) {
		spec->payload_kind = PAYLOAD_STRING;
		spec->payload_word = place_argument(spec, row->fields[FIELD_NAME].slot);
	} else if (row->fields[FIELD_HANDLES].kind) {
		spec->payload_kind = PAYLOAD_HANDLES;
		spec->payload_word = place_argument(spec, row->fields[FIELD_HANDLES].slot);
		spec->payload_count_word = place_argument(spec, row->fields[FIELD_COUNT].slot);
	}
	place_blocks(probe);
}

static void add_probe(const struct runtime *runtime, const struct row *row, const char *suffix)
{
	struct probe probe = {
		.id = catalog.probes.count,
		.per_thread_stream = *suffix,
		.runtime = runtime,
		.row = row,
		.function = must_format("%s%s", row->function, suffix),
	};
	compile(&probe);
	assert(catalog.probes.count < MAX_PROBES);
	vector_push(&catalog.probes, probe);

	const char *symbol = row->symbol ? row->symbol : probe.function;
	hashmap_put_number(&catalog.id_after, hash_string(symbol, 0), catalog.probes.count);
}

static void build(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		const struct runtime *runtime = runtimes[i];
		for (const struct row *row = runtime->rows;
		     row < runtime->rows + runtime->row_count; row++) {
			add_probe(runtime, row, "");
			for (size_t j = 0; j < ARRAY_SIZE(runtime->per_thread_suffixes); j++) {
				if (runtime->per_thread_suffixes[j] && !row->naming && !row->symbol)
					add_probe(runtime, row, runtime->per_thread_suffixes[j]);
			}
		}
	}
}

size_t catalog_size(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, build);
	return catalog.probes.count;
}

const struct probe *catalog_probe(size_t id)
{
	return id < catalog_size() ? &catalog.probes.items[id] : NULL;
}

const struct probe *catalog_find(const char *symbol)
{
	/* A hostile table can point millions of symbols into one endless name. */
	enum { LONGEST_SYMBOL = 128 };
	size_t length = strnlen(symbol, LONGEST_SYMBOL);
	if (length == LONGEST_SYMBOL || !catalog_size())
		return NULL;
	return catalog_probe(hashmap_get_number(&catalog.id_after, hash_bytes(symbol, length, 0)) -
			     1);
}

const char *api_name(enum api api)
{
	static const char *const names[API_COUNT] = { "cuda", "hip", "opencl" };
	return names[api];
}
