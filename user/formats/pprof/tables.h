/* What a pprof profile's samples refer to by number: texts, files, functions and locations. */
#pragma once

#include "base/hashmap.h"
#include "base/vector.h"
#include "event/event.h"

/* A zeroed one is empty. */
struct pprof_tables {
	byte_vector encoded; /* Fields of the Profile message. */
	struct hashmap texts, mappings, functions, locations;
};

void pprof_tables_deinit(struct pprof_tables *tables);
uint64_t pprof_text(struct pprof_tables *tables, const char *text);

/* Both append a Sample's locations, whose order is from the leaf to the root. */
void pprof_put_name(struct pprof_tables *tables, const char *name, byte_vector *sample);
/* `stack` may be NULL. */
void pprof_put_stack(struct pprof_tables *tables, const struct stack *stack, byte_vector *sample);

/* Appends a label to a Sample, unless `text` is NULL or "". */
void pprof_put_label(struct pprof_tables *tables, const char *key, const char *text,
		     byte_vector *sample);
