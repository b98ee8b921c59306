/*
 * Turns one process's return addresses into named stacks, once for each distinct stack.
 *
 * It is right only while the address space stays as it is. After a change, the owner releases it
 * and makes a new one; calls that are still open keep the old one alive through their references.
 */
#pragma once

#include "event/event.h"
#include "process/address_space.h"

struct stack_cache;

struct stack_cache *stack_cache_create(void);
/* Both accept NULL. */
struct stack_cache *stack_cache_retain(struct stack_cache *cache);
void stack_cache_release(struct stack_cache *cache);

/* True when it is time to replace it. */
bool stack_cache_is_full(const struct stack_cache *cache);

/* The stack ends before the first address that cannot be a return address. NULL if that is all. */
const struct stack *stack_cache_get(struct stack_cache *cache, const struct address_space *space,
				    const uint64_t *return_addresses, size_t count);
