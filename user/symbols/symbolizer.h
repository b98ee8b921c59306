/*
 * Answers lookups away from the event thread, which alone calls it.
 *
 * It has two lanes, each a thread with a helper process, so that names never wait for debug files
 * or DWARF. A file that ends a helper is not given to that lane again.
 */
#pragma once

#include "symbols/lookup.h"

struct symbolizer;

struct error *symbolizer_create(struct symbolizer **symbolizer_out);
/* Lookups that are not done by now stay so. */
void symbolizer_destroy(struct symbolizer *symbolizer);

/* Returns a reference. */
struct lookup *symbolizer_ask(struct symbolizer *symbolizer, enum lookup_kind kind,
			      struct module *module, uint64_t elf_address);
/* Waits until all that was asked is done, or the time is up. */
void symbolizer_sync(struct symbolizer *symbolizer, uint64_t timeout_ns);
