/* Makes frames of the symbolizer's answers. They point into the lookups, which may be NULL. */
#pragma once

#include "event/event.h"
#include "symbols/lookup.h"

/*
 * The inlined functions at an address, innermost first, and then the real one; to be freed. `named`
 * has what the LOOKUP_FUNCTION gave.
 */
struct frame *named_frames_create(const struct frame *named, const struct lookup *source,
				  size_t *count_out);
/* The ELF address at which the real function starts; or 0. */
uint64_t named_function_start(const struct lookup *function, const struct lookup *source);
/* One frame for such frames: the real function, the offset in it, and the innermost line. */
struct frame named_branch_end(const struct frame *frames, size_t count, uint64_t function_start);
