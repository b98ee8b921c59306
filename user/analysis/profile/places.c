#include "analysis/profile/places.h"

#include "base/text.h"

enum { MAX_PLACES = 1 << 14, MAX_REMEMBERED = 1 << 17, MAX_TEXT_BYTES = 1024 };
enum verdict { VERDICT_OWN = 1, VERDICT_INSTALLED };

void place_table_deinit(struct place_table *places)
{
	hashmap_for_each(entry, &places->by_key) {
		struct code_place *place = entry->value;
		free((char *)place->frame.function);
		free((char *)place->frame.file);
		free((char *)place->mapping.path);
	}
	hashmap_free_all(&places->by_key);
	hashmap_deinit(&places->by_stack);
	hashmap_deinit(&places->verdicts);
}

/* Matching globs is slow, and a framework's stacks share most of their frames. */
static bool is_own(struct place_table *places, const struct frame *frame)
{
	uint64_t verdict = hashmap_get_number(&places->verdicts, frame->hash);
	if (!verdict) {
		if (places->verdicts.count >= MAX_REMEMBERED)
			hashmap_deinit(&places->verdicts);
		verdict = own_code_has(places->own, frame) ? VERDICT_OWN : VERDICT_INSTALLED;
		hashmap_put_number(&places->verdicts, frame->hash, verdict);
	}
	return verdict == VERDICT_OWN;
}

static uint64_t key_of(const struct frame *frame)
{
	bool has_line = frame->file && frame->line;
	uint64_t seed = has_line ? (uint64_t)frame->line : frame->elf_address;
	return hash_string(has_line ? frame->file : frame->mapping->path,
			   hash_string(frame->function ? frame->function : "", seed));
}

static char *copy_text(const char *text)
{
	return text ? text_shortened(text, MAX_TEXT_BYTES) : NULL;
}

static struct code_place *place_of(struct place_table *places, const struct frame *frame,
				   bool is_users)
{
	uint64_t key = key_of(frame);
	struct code_place *place = hashmap_get(&places->by_key, key);
	if (place || places->by_key.count >= MAX_PLACES)
		return place;
	place = NEW(struct code_place);
	*place = (struct code_place){
		key, is_users, *frame, { .path = copy_text(frame->mapping->path) }
	};
	place->frame.function = copy_text(frame->function);
	place->frame.file = copy_text(frame->file);
	place->frame.mapping = &place->mapping;
	hashmap_put(&places->by_key, key, place);
	return place;
}

static struct code_place *choose(struct place_table *places, const struct stack *stack)
{
	const struct frame *caller = NULL;
	for (size_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];
		if (is_own(places, frame))
			return place_of(places, frame, true);
		/* Python's frames say more than those of a framework's bindings. */
		if (!caller || (frame->is_python && !caller->is_python))
			caller = frame;
	}
	return place_of(places, caller, false);
}

const struct code_place *place_table_find(struct place_table *places, const struct stack *stack)
{
	if (!stack || !stack->depth)
		return NULL;
	struct code_place *place = hashmap_get(&places->by_stack, stack->hash);
	if (place || !(place = choose(places, stack)))
		return place;
	if (places->by_stack.count >= MAX_REMEMBERED)
		hashmap_deinit(&places->by_stack);
	hashmap_put(&places->by_stack, stack->hash, place);
	return place;
}
