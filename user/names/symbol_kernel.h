/* Makes kernels of the symbols that runtimes and compilers have for them. */
#pragma once

#include "base/hashmap.h"
#include "event/event.h"
#include "process/address_space.h"
#include "symbols/symbolizer.h"

/* These return a reference. */
struct kernel *kernel_of_symbol(const char *symbol, enum name_source source);
/* NULL if the lookup has no name by now. Accepts NULL. */
struct kernel *kernel_of_stub(const struct lookup *stub);

/* The kernels whose stubs have made the launches in stacks. A zeroed one is empty. */
struct stack_kernels {
	struct hashmap by_stack;
	struct hashmap without_stub;
	struct hashmap hosts; /* By the place of a launch: its LOOKUP_KERNEL_HOST. */
};

void stack_kernels_deinit(struct stack_kernels *kernels);
/* Lent until the next call; NULL unless the launch comes straight from a stub of nvcc's. */
struct kernel *stack_kernels_find(struct stack_kernels *kernels, const struct stack *stack);
/*
 * Whether the caller is a kernel's host function, with its stub inlined. The frames need no names
 * yet. Lent until the next call; or NULL.
 */
struct lookup *stack_kernels_ask(struct stack_kernels *kernels, struct symbolizer *symbolizer,
				 const struct address_space *space, const struct stack *stack);
