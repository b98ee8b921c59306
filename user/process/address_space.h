/*
 * Which file's code is where in a process.
 *
 * The kernel reports mappings but not unmappings. That is enough: code that runs is in the latest
 * executable mapping of its address. The owner applies mappings and looks up addresses in the order
 * in which they happened.
 */
#pragma once

#include "process/module.h"

struct mapping {
	uint64_t start, end, file_offset;
	uint64_t bias;	       /* Added to an ELF address, gives the address in the process. */
	struct module *module; /* NULL for generated code. */
};

/* A zeroed one is empty. */
struct address_space {
	VECTOR(struct mapping) mappings;  /* Oldest first. Each holds a reference to its module. */
	VECTOR(struct mapping) generated; /* A file that is mapped later takes precedence. */
};

void address_space_deinit(struct address_space *space);
void address_space_copy(struct address_space *space, const struct address_space *original);

/* Returns false if that changes no lookup of a file. */
bool address_space_add(struct address_space *space, const struct mapping *mapping);

/* The mapping of the file that holds `address`, in its code or its data; or NULL. */
const struct mapping *address_space_find(const struct address_space *space, uint64_t address);
/* The mapping in which `address` is code, a file's or generated; or NULL. */
const struct mapping *address_space_find_code(const struct address_space *space, uint64_t address);

static inline bool mapping_covers(const struct mapping *mapping, uint64_t address)
{
	return mapping->module && module_segment_at(mapping->module, address - mapping->bias);
}
