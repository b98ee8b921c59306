/*
 * One sequence's interned data. Each function returns the id of its argument; the first time, it
 * also appends the definition to `added`, which has to reach the trace before the id does.
 */
#pragma once

#include "base/hashmap.h"
#include "event/event.h"
#include "formats/perfetto/fields.h"
#include "formats/perfetto/proto.h"

enum {
	MAPPING_LOAD_BIAS = 6,
	FRAME_FUNCTION_OFFSET = 7001, /* Perfetto skips it. */
};

/* A zeroed one is empty. */
struct interning {
	struct hashmap ids;
	byte_vector added; /* The content of an InternedData message. */
};

void interning_deinit(struct interning *interning);

/* `table` is a field of InternedData. Returns 0 if the key has no id yet. */
uint64_t interning_find(const struct interning *interning, unsigned int table, uint64_t key);
/* Opens the definition of a new id in `added`. The caller adds its fields and calls proto_end. */
uint64_t interning_begin(struct interning *interning, unsigned int table, uint64_t key,
			 size_t *entry_out);

uint64_t intern_text(struct interning *interning, unsigned int table, const char *text);
/* Faster, for a text that `key` identifies: its hash, or the address of a constant. */
uint64_t intern_keyed_text(struct interning *interning, unsigned int table, uint64_t key,
			   const char *text);
static inline uint64_t intern_constant(struct interning *interning, unsigned int table,
				       const char *constant)
{
	return intern_keyed_text(interning, table, (uintptr_t)constant, constant);
}
/* As the annotation string "x,y,z". */
uint64_t intern_shape(struct interning *interning, const uint64_t sizes[3]);
uint64_t intern_frame(struct interning *interning, const struct frame *frame);
uint64_t intern_stack(struct interning *interning, const struct stack *stack);
