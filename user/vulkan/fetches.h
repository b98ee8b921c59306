/*
 * Finds the statements `table->member = lookup(handle, "name")` in machine code.
 *
 * It reads straight through the code, and follows which registers hold a constant address or the
 * result of a call that was given one. Whatever it does not understand makes it forget a register.
 */
#pragma once

#include <stdint.h>

#include "base/vector.h"

struct fetch {
	uint64_t name_address;
	uint64_t member_offset;
};

typedef VECTOR(struct fetch) fetch_vector;

/* Each appends in the order of the code, which lies at `address`. */
void fetches_find_x86_64(const uint8_t *code, size_t size, uint64_t address, fetch_vector *fetches);
void fetches_find_arm64(const uint8_t *code, size_t size, uint64_t address, fetch_vector *fetches);

#ifdef __aarch64__
#define fetches_find fetches_find_arm64
#else
#define fetches_find fetches_find_x86_64
#endif
