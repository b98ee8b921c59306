/* A question about an address in a module, which the symbolizer answers in its own time. */
#pragma once

#include "process/module.h"

enum lookup_kind {
	/* The function that covers the address, by the mapped file's symbols: one place. */
	LOOKUP_FUNCTION,
	/* The one symbol that starts there: two places, with its full and its short name. */
	LOOKUP_EXACT,
	/* From DWARF and debug files: the inlined functions, innermost first, and the real one. */
	LOOKUP_SOURCE,
	/* As LOOKUP_EXACT, for the function that covers the address if it is a CUDA kernel's. */
	LOOKUP_KERNEL_HOST,
};

/* Demangled, valid UTF-8. What is unknown is NULL or 0. */
struct source_place {
	char *function, *file;
	int line;
	uint64_t function_start; /* An ELF address. Only from a symbol that covers the one asked. */
};

typedef VECTOR(struct source_place) place_vector;

struct lookup {
	atomic_uint references;
	enum lookup_kind kind;
	uint64_t elf_address;
	struct module *module; /* The symbolizer's, until it is done. */
	atomic_bool is_done;
	place_vector places; /* Only once it is done. None if there is no answer. */
};

struct lookup *lookup_create(enum lookup_kind kind, struct module *module, uint64_t elf_address);
/* All four accept NULL. */
struct lookup *lookup_retain(struct lookup *lookup);
void lookup_release(struct lookup *lookup);

static inline bool lookup_is_pending(const struct lookup *lookup)
{
	return lookup && !lookup->is_done;
}

/* How many places it has found by now. */
static inline size_t lookup_count(const struct lookup *lookup)
{
	return lookup && lookup->is_done ? lookup->places.count : 0;
}

void places_deinit(place_vector *places);
