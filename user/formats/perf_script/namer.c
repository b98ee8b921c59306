#include "formats/perf_script/namer.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "symbols/named_frames.h"

enum { MAX_BYTES = 96 << 20, MAX_NAME_BYTES = 16 << 10, BYTES_PER_LOOKUP = 256 };

/* The symbolizer gives up on a file long before. */
#define ANSWER_TIMEOUT_NS (600 * NS_PER_S)

void namer_init(struct namer *namer, const struct script_processes *processes, struct input *input)
{
	*namer = (struct namer){ processes };
	binaries_init(&namer->binaries, input);
}

static void forget(struct namer *namer)
{
	hashmap_for_each(entry, &namer->codes) {
		struct named_code *code = entry->value;
		free(code->frames);
		places_deinit(&code->written);
	}
	hashmap_free_all(&namer->codes);
	hashmap_for_each(entry, &namer->lookups)
		lookup_release(entry->value);
	hashmap_deinit(&namer->lookups);
	hashmap_for_each(entry, &namer->unplaced)
		free((char *)((struct script_mapping *)entry->value)->code.path);
	hashmap_free_all(&namer->unplaced);
	namer->bytes = 0;
}

void namer_deinit(struct namer *namer)
{
	symbolizer_destroy(namer->symbolizer);
	forget(namer);
	vector_deinit(&namer->unsettled);
	binaries_deinit(&namer->binaries);
}

void namer_trim(struct namer *namer)
{
	if (namer->bytes > MAX_BYTES)
		forget(namer);
}

static void find_module(struct namer *namer, struct script_mapping *mapping)
{
	struct code_mapping *code = &mapping->code;
	mapping->is_looked_for = true;
	struct module *module = binaries_find(&namer->binaries, mapping);
	const struct segment *segment =
		module ? module_code_in(module, code->file_offset, code->end - code->start) : NULL;
	if (!segment)
		return;
	mapping->module = module;
	code->load_bias = segment->elf_address - segment->file_offset;
	code_mapping_seal(code);
}

/* `module` may be NULL. */
static struct script_mapping *keep_unplaced(struct namer *namer, struct piece path,
					    struct module *module, uint64_t load_bias)
{
	uint64_t path_hash = hash_bytes(path.at, piece_size(path), 0);
	const uint64_t parts[] = { (uintptr_t)module, load_bias };
	uint64_t key = hash_bytes(parts, sizeof(parts), path_hash);
	struct script_mapping *mapping = hashmap_get(&namer->unplaced, key);
	if (mapping)
		return mapping;
	AUTO_FREE char *bytes = must_format("%.*s", PIECE_ARGS(path));
	mapping = NEW(struct script_mapping);
	*mapping = (struct script_mapping){
		{ .file_identity = "" },
		{ .end = UNPLACED_END,
		  .path = text_shortened(bytes, MAX_PATH_BYTES),
		  .load_bias = load_bias },
		path_hash,
		.is_looked_for = true,
		.module = module,
	};
	code_mapping_seal(&mapping->code);
	namer->bytes += sizeof(*mapping) + piece_size(path);
	hashmap_put(&namer->unplaced, key, mapping);
	return mapping;
}

/* Without a mapping, an address can still be an offset in its module, or be as that is linked. */
static struct script_mapping *find_unplaced(struct namer *namer, const struct spot *spot)
{
	if (!piece_size(spot->module)) {
		struct module *given =
			spot->has_address && !namer->processes->by_path.count
				? binaries_find_linked_at(&namer->binaries, spot->address)
				: NULL;
		return keep_unplaced(namer, piece_of(given ? given->path : UNKNOWN_MODULE), given,
				     0);
	}
	struct script_mapping *bare = keep_unplaced(namer, spot->module, NULL, 0);
	struct module *module = spot->has_address ? binaries_find(&namer->binaries, bare) : NULL;
	if (!module)
		return bare;
	const struct segment *segment = module_segment_at(module, spot->address);
	if (segment && segment->executable && module->segments.items[0].elf_address)
		return keep_unplaced(namer, spot->module, module, 0);
	segment = module_code_in(module, spot->address, 1);
	return segment ? keep_unplaced(namer, spot->module, module,
				       segment->elf_address - segment->file_offset)
		       : bare;
}

static uint64_t elf_address_of(const struct named_code *code)
{
	const struct code_mapping *mapping = &code->mapping->code;
	return code->address - mapping->start + mapping->file_offset + mapping->load_bias;
}

/* Processes share the answers. */
static struct lookup *ask(struct namer *namer, enum lookup_kind kind, const struct named_code *code)
{
	struct module *module = code->mapping->module;
	if (module && !namer->symbolizer)
		log_warn_of(symbolizer_create(&namer->symbolizer));
	if (!module || !namer->symbolizer)
		return NULL;
	/* A call may be the last instruction of its function. */
	uint64_t inside = elf_address_of(code) - !code->is_exact;
	const uint64_t parts[] = { kind, (uintptr_t)module, inside };
	uint64_t key = hash_bytes(parts, sizeof(parts), 0);
	struct lookup *lookup = hashmap_get(&namer->lookups, key);
	if (!lookup) {
		lookup = symbolizer_ask(namer->symbolizer, kind, module, inside);
		hashmap_put(&namer->lookups, key, lookup);
		namer->bytes += BYTES_PER_LOOKUP;
	}
	return lookup;
}

static char *copy_name(struct namer *namer, struct piece name)
{
	if (!piece_size(name))
		return NULL;
	AUTO_FREE char *whole = must_format("%.*s", PIECE_ARGS(name));
	namer->bytes += MIN(piece_size(name), MAX_NAME_BYTES);
	return text_shortened(whole, MAX_NAME_BYTES);
}

const struct named_code *namer_ask(struct namer *namer, int pid, const struct spot *spots,
				   size_t count, bool is_exact)
{
	const struct spot *real = &spots[count - 1];
	uint64_t address = 0;
	struct script_mapping *mapping =
		real->has_address ? script_processes_find(namer->processes, pid, real, &address)
				  : NULL;
	if (!mapping)
		mapping = find_unplaced(namer, real);
	const uint64_t parts[] = { (uintptr_t)mapping, address,
				   (uint64_t)real->offset << 1 | is_exact };
	uint64_t key = hash_bytes(parts, sizeof(parts), 0);
	for (const struct spot *spot = spots; spot <= real; spot++) {
		if (piece_size(spot->symbol))
			key = hash_bytes(spot->symbol.at, piece_size(spot->symbol), key);
	}
	struct named_code *code = hashmap_get(&namer->codes, key);
	if (code)
		return code;

	if (!mapping->is_looked_for)
		find_module(namer, mapping);
	code = NEW(struct named_code);
	*code = (struct named_code){ address, mapping, .is_exact = is_exact,
				     .has_written_offset = real->has_offset,
				     .written_offset = real->offset };
	for (const struct spot *spot = spots; spot <= real; spot++)
		vector_push(&code->written,
			    (struct source_place){ copy_name(namer, spot->symbol),
						   copy_name(namer, spot->file), spot->line });
	code->function = ask(namer, LOOKUP_FUNCTION, code);
	code->source = ask(namer, LOOKUP_SOURCE, code);
	hashmap_put(&namer->codes, key, code);
	vector_push(&namer->unsettled, code);
	return code;
}

/* Nothing vouches for the file of an unplaced mapping, so it has to agree with perf. */
static bool trusts_binary(const struct named_code *code, uint64_t function_start)
{
	const struct source_place *real = &code->written.items[code->written.count - 1];
	if (!real->function)
		return true;
	if (!function_start)
		return false;
	if (code->mapping->code.end != UNPLACED_END)
		return true;
	if (code->has_written_offset)
		return elf_address_of(code) - function_start == code->written_offset;
	const char *name =
		lookup_count(code->function) ? code->function->places.items[0].function : NULL;
	return name && strstr(name, real->function);
}

static void settle(struct named_code *code)
{
	struct frame named = { .elf_address = elf_address_of(code),
			       .mapping = &code->mapping->code };
	uint64_t function_start = named_function_start(code->function, code->source);
	bool is_trusted = trusts_binary(code, function_start);
	if (is_trusted && lookup_count(code->function))
		named.function = code->function->places.items[0].function;
	frame_seal(&named);
	struct lookup written = { .is_done = true, .places = code->written };
	bool has_lines = is_trusted && lookup_count(code->source);
	code->frames =
		named_frames_create(&named, has_lines ? code->source : &written, &code->count);
	code->branch_end =
		named_branch_end(code->frames, code->count, is_trusted ? function_start : 0);
	if (!is_trusted && code->has_written_offset) {
		code->branch_end.knows_function_offset = true;
		code->branch_end.function_offset = code->written_offset;
		frame_seal(&code->branch_end);
	}
}

void namer_settle(struct namer *namer)
{
	vector_for_each(each, &namer->unsettled) {
		struct named_code *code = *each;
		if (lookup_is_pending(code->function) || lookup_is_pending(code->source))
			symbolizer_sync(namer->symbolizer, ANSWER_TIMEOUT_NS);
		settle(code);
		namer->bytes +=
			sizeof(*code) + BYTES_PER_LOOKUP + code->count * sizeof(struct frame);
	}
	namer->unsettled.count = 0;
}
