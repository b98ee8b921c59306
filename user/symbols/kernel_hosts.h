/*
 * Tells a CUDA kernel's host function from an ordinary one, which has the same kind of symbol.
 *
 * nvcc gives each kernel a stub that is named after it. Where that is inlined, the symbols of its
 * static variables are still there.
 */
#pragma once

#include "base/hashmap.h"
#include "symbols/lookup.h"

/* Of one file. A zeroed one has not read it yet. */
struct kernel_hosts {
	bool is_read;
	struct hashmap names; /* The hashes of the kernels' full names. */
};

void kernel_hosts_deinit(struct kernel_hosts *hosts);
/* Appends the function's full and short name, if it is a kernel's. Both arguments may be NULL. */
void kernel_hosts_find(struct kernel_hosts *hosts, const struct module *module, const char *symbol,
		       place_vector *places);
