/*
 * From addresses to a module's symbols. The index is built on first use and kept with the module;
 * names stay in the file. This is the symbol helper's.
 *
 * A name is mangled and to be freed, or NULL.
 */
#pragma once

#include "process/module.h"

/* The function that covers the address. Never merely the nearest. */
char *symbols_function_at(struct module *module, uint64_t elf_address);
/* Where that function starts; or 0. */
uint64_t symbols_function_start(struct module *module, uint64_t elf_address);
/* Whether any function or object starts at the address. */
bool symbols_start_at(struct module *module, uint64_t elf_address);
/* The one function or object that starts at the address. Several names there are no answer. */
char *symbols_name_at(struct module *module, uint64_t elf_address);
