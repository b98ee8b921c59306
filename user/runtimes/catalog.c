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

static void use_slot(struct probe_spec *spec, uint8_t slot)
{
	assert(slot < ARGUMENT_SLOTS);
	if (slot >= REGISTER_SLOTS)
		spec->stack_slots = MAX(spec->stack_slots, slot - REGISTER_SLOTS + 1);
}

static uint8_t add_fetch(struct probe_spec *spec, struct source source)
{
	struct fetch fetch = { .slot = source.slot, .offset = source.offset };
	fetch.size = source.kind == SOURCE_MEMORY_64 ? 8 : source.kind == SOURCE_MEMORY_32 ? 4 : 0;
	for (uint8_t i = 0; i < spec->value_count; i++) {
		if (!memcmp(&spec->fetches[i], &fetch, sizeof(fetch)))
			return i;
	}
	assert(spec->value_count < MAX_VALUES);
	use_slot(spec, source.slot);
	spec->fetches[spec->value_count] = fetch;
	return spec->value_count++;
}

static void compile(struct probe *probe)
{
	const struct row *row = probe->row;
	struct probe_spec *spec = &probe->spec;
	spec->category = row->naming ? SPEC_BOOKKEEPING : row->category;
	spec->layer = probe->runtime->layer;
	for (int field = 0; field < FIELD_KINDS; field++) {
		struct source source = row->fields[field];
		if (source.kind == SOURCE_NONE)
			continue;
		probe->fields[probe->field_count].field = field;
		if (source.kind != SOURCE_CONSTANT)
			probe->fields[probe->field_count].value_index = add_fetch(spec, source);
		probe->field_count++;
	}
	if (row->out) {
		spec->out_slot = row->out - 1;
		spec->out_size = row->flags & ROW_RETURNS_OBJECT ? 4 : 8;
		use_slot(spec, spec->out_slot);
	}
	if (row->fields[FIELD_NAME].kind) {
		spec->payload_kind = PAYLOAD_STRING;
		spec->payload_slot = row->fields[FIELD_NAME].slot;
	} else if (row->fields[FIELD_HANDLES].kind) {
		spec->payload_kind = PAYLOAD_HANDLES;
		spec->payload_slot = row->fields[FIELD_HANDLES].slot;
		spec->payload_count_slot = row->fields[FIELD_COUNT].slot;
	}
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
	enum {
		LONGEST_SYMBOL = 128
	};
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
