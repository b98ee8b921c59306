/* Makes kernels of the symbols that runtimes and compilers have for them. */
#pragma once

#include "base/hashmap.h"
#include "event/event.h"
#include "symbols/lookup.h"

/* These return a reference. */
struct kernel *kernel_of_symbol(const char *symbol, enum name_source source);
/* NULL if the lookup has no name by now. Accepts NULL. */
struct kernel *kernel_of_stub(const struct lookup *stub);

/* The kernels whose stubs have made the launches in stacks. A zeroed one is empty. */
struct stack_kernels {
	struct hashmap by_stack;
	struct hashmap without_stub;
};

void stack_kernels_deinit(struct stack_kernels *kernels);
/* Lent until the next call; NULL unless the launch comes straight from a stub of nvcc's. */
struct kernel *stack_kernels_find(struct stack_kernels *kernels, const struct stack *stack);
