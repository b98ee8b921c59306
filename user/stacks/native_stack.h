/* Turns what BPF has sent of a native stack into points, and teaches it the rules it lacked. */
#pragma once

#include "python/interpreter.h"
#include "stacks/points.h"
#include "unwind/rule_table.h"
#include "unwind/stack_image.h"

struct native_stack {
	size_t depth;
	enum stack_end end;
	uint64_t first_bit; /* INTERRUPTED_BIT if the first address has it, or 0. */
	bool has_false_address;
	uint64_t false_address; /* What came in place of the next return address. */
	struct point *points[MAX_NATIVE_FRAMES]; /* Innermost first. */
};

/* From the return addresses of a walk in BPF. */
void native_stack_check(struct points *points, const struct address_space *space,
			struct stack_head head, const uint64_t *addresses,
			struct native_stack *stack_out);

void native_stack_unwind(struct points *points, const struct address_space *space,
			 const struct stack_image *image, const struct stack_copy *copy,
			 struct native_stack *stack_out);
void native_stack_publish(const struct native_stack *stack, uint64_t salt,
			  struct rule_table *rules);

/* The supported interpreter that a point is in, or NULL. */
const struct python_interpreter *point_interpreter(const struct point *point);
bool point_runs_bytecode(const struct point *point);
