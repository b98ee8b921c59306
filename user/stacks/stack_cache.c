#include "stacks/stack_cache.h"

#include "base/hashmap.h"
#include "base/text.h"
#include "stacks/demangle.h"
#include "stacks/symbols.h"

enum { FULL_BYTES = 8 << 20, ENTRY_OVERHEAD_BYTES = 80, LONGEST_CALL_BYTES = 7 };

struct stack_cache {
	unsigned int references;
	size_t bytes;
	struct hashmap stacks;	 /* By the hash of the addresses. */
	struct hashmap frames;	 /* By address. One without a mapping is no return address. */
	struct hashmap mappings; /* By start. */
};

struct stack_cache *stack_cache_create(void)
{
	return stack_cache_retain(NEW(struct stack_cache));
}

struct stack_cache *stack_cache_retain(struct stack_cache *cache)
{
	if (cache)
		cache->references++;
	return cache;
}

void stack_cache_release(struct stack_cache *cache)
{
	if (!cache || --cache->references)
		return;
	hashmap_for_each(entry, &cache->frames)
		free(((struct frame *)entry->value)->function);
	hashmap_for_each(entry, &cache->mappings)
		free(((struct code_mapping *)entry->value)->path);
	struct hashmap *maps[] = { &cache->stacks, &cache->frames, &cache->mappings };
	for (size_t i = 0; i < ARRAY_SIZE(maps); i++) {
		hashmap_for_each(entry, maps[i])
			free(entry->value);
		hashmap_deinit(maps[i]);
	}
	free(cache);
}

bool stack_cache_is_full(const struct stack_cache *cache)
{
	return cache->bytes > FULL_BYTES;
}

static void *add_entry(struct stack_cache *cache, struct hashmap *map, uint64_t key, size_t size)
{
	void *entry = must_calloc(1, size);
	cache->bytes += size + ENTRY_OVERHEAD_BYTES;
	hashmap_put(map, key, entry);
	return entry;
}

static const struct code_mapping *get_mapping(struct stack_cache *cache,
					      const struct mapping *mapping)
{
	struct code_mapping *code = hashmap_get(&cache->mappings, mapping->start);
	if (code)
		return code;
	const struct module *module = mapping->module;
	code = add_entry(cache, &cache->mappings, mapping->start, sizeof(*code));
	code->start = mapping->start;
	code->end = mapping->end;
	code->file_offset = mapping->file_offset;
	code->path = text_valid_utf8(module->path);
	code->build_id_size = module->build_id_size;
	memcpy(code->build_id, module->build_id, module->build_id_size);
	code->hash = hash_bytes(code->build_id, code->build_id_size,
				hash_string(code->path, code->start));
	return code;
}

/* The length of `call *operand`, from the bytes after its opcode; or 0 if it is something else. */
static size_t indirect_call_length(uint8_t modrm, uint8_t sib)
{
	unsigned int mode = modrm >> 6, base = modrm & 7;
	if ((modrm >> 3 & 7) != 2)
		return 0;
	bool has_sib = mode != 3 && base == 4;
	bool is_absolute = mode == 0 && (has_sib ? sib & 7 : base) == 5;
	return 2 + has_sib + (mode == 1 ? 1 : mode == 2 || is_absolute ? 4 : 0);
}

/* Code without frame pointers leaves other data in the chain, function pointers among it. */
static bool follows_call(const struct module *module, uint64_t elf_address)
{
	uint8_t code[LONGEST_CALL_BYTES + 1] = { 0 };
	if (module_read(module, elf_address - LONGEST_CALL_BYTES, code, LONGEST_CALL_BYTES) !=
	    LONGEST_CALL_BYTES)
		return false;
	for (size_t length = 2; length <= LONGEST_CALL_BYTES; length++) {
		const uint8_t *call = code + LONGEST_CALL_BYTES - length;
		if ((call[0] == 0xe8 && length == 5) ||
		    (call[0] == 0xff && indirect_call_length(call[1], call[2]) == length))
			return true;
	}
	return false;
}

static const struct frame *get_frame(struct stack_cache *cache, const struct address_space *space,
				     uint64_t address)
{
	struct frame *frame = hashmap_get(&cache->frames, address);
	if (frame)
		return frame;
	frame = add_entry(cache, &cache->frames, address, sizeof(*frame));

	/* A call may be the last instruction of its function. */
	uint64_t in_call = address - 1;
	const struct mapping *mapping = address_space_find(space, in_call);
	if (!mapping || !module_segment_at(mapping->module, in_call - mapping->bias)->executable ||
	    !follows_call(mapping->module, address - mapping->bias))
		return frame;

	frame->mapping = get_mapping(cache, mapping);
	frame->elf_address = address - mapping->bias;
	frame->hash = hash_bytes(&address, sizeof(address), frame->mapping->hash);
	AUTO_FREE char *symbol = symbols_function_at(mapping->module, in_call - mapping->bias);
	if (symbol) {
		AUTO_FREE char *name = demangle(symbol);
		frame->function = text_valid_utf8(name);
		frame->hash = hash_string(frame->function, frame->hash);
		cache->bytes += strlen(frame->function);
	}
	return frame;
}

const struct stack *stack_cache_get(struct stack_cache *cache, const struct address_space *space,
				    const uint64_t *return_addresses, size_t count)
{
	uint64_t key = hash_bytes(return_addresses, count * sizeof(*return_addresses), 0);
	struct stack *stack = hashmap_get(&cache->stacks, key);
	if (!stack) {
		stack = add_entry(cache, &cache->stacks, key,
				  sizeof(*stack) + count * sizeof(void *));
		while (stack->depth < count) {
			const struct frame *frame =
				get_frame(cache, space, return_addresses[stack->depth]);
			if (!frame->mapping)
				break;
			stack->frames[stack->depth++] = frame;
			stack->hash = hash_bytes(&frame->hash, sizeof(frame->hash), stack->hash);
		}
	}
	return stack->depth ? stack : NULL;
}
