/*
 * From addresses to a module's symbols. The index is built on first use and kept with the module;
 * names stay in the file. Only the event thread calls this.
 *
 * Both return a mangled name to be freed, or NULL.
 */
#pragma once

#include "process/module.h"

/* The function that covers the address. Never merely the nearest. */
char *symbols_function_at(struct module *module, uint64_t elf_address);
/* The one function or object that starts at the address. Several names there are no answer. */
char *symbols_name_at(struct module *module, uint64_t elf_address);
