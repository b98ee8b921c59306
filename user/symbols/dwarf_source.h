/* Files, lines and inlined functions from DWARF. Only the helper process may use this. */
#pragma once

#include "symbols/lookup.h"

struct dwarf_source;

/* `shared_fd` may be -1. The descriptors must outlive it. Returns NULL if there is no DWARF. */
struct dwarf_source *dwarf_source_create(int fd, int shared_fd);
void dwarf_source_destroy(struct dwarf_source *source);

/* Appends the answer to a LOOKUP_SOURCE. */
void dwarf_source_find(struct dwarf_source *source, uint64_t elf_address, place_vector *places);
