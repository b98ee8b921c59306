/* One sequence's interned data as it is read back: the other end of interning.h. */
#pragma once

#include "base/hashmap.h"
#include "event/event.h"
#include "formats/perfetto/proto.h"

/* A zeroed one is empty. */
struct interned_tables {
	struct hashmap entries; /* Each as it was written, by its table and id. */
	struct hashmap decoded;
};

void interned_tables_deinit(struct interned_tables *tables);
/* Takes the content of an InternedData message. Returns false if it is malformed. */
bool interned_tables_add(struct interned_tables *tables, struct proto_span data);

/* Both lend their result, which is NULL if it, or a part of it, has not been defined. */
const char *interned_text(struct interned_tables *tables, unsigned int table, uint64_t id);
/* The mark of a stack that was cut short comes as its outermost frame. */
const struct stack *interned_stack(struct interned_tables *tables, uint64_t id);
