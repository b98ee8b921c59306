#include "stacks/native_stack.h"

#include "unwind/step.h"

const struct python_interpreter *point_interpreter(const struct point *point)
{
	const struct python_interpreter *python =
		point->module ? python_interpreter_in(point->module) : NULL;
	return python && python->is_supported ? python : NULL;
}

bool point_runs_bytecode(const struct point *point)
{
	const struct python_interpreter *python = point_interpreter(point);
	return python && python_interpreter_runs_bytecode_at(python, point->bare.elf_address -
									     !point->is_exact);
}

static union frame_rule rule_of(const struct point *point)
{
	union frame_rule rule = point->rule;
	rule.runs_python = point_runs_bytecode(point);
	return rule;
}

static void end_at_false_address(struct native_stack *stack, uint64_t address)
{
	const struct unwind_row *row = stack->depth ? stack->points[stack->depth - 1]->row : NULL;
	stack->end = row && row->is_guessed ? STACK_NO_RULE : STACK_NOT_CODE;
	stack->has_false_address = true;
	stack->false_address = address;
}

/* BPF has found no rule to follow at the last word of such a stack. */
static bool ends_without_rule(enum stack_end end)
{
	return end == STACK_NO_ROOM || end == STACK_NO_TIME || end == STACK_NOT_COPIED ||
	       end == STACK_NOT_CODE;
}

void native_stack_check(struct points *points, const struct address_space *space,
			struct stack_head head, const uint64_t *addresses,
			struct native_stack *stack_out)
{
	stack_out->depth = 0;
	stack_out->end = head.native_end;
	stack_out->has_false_address = false;
	size_t with_rules =
		head.native_words - (head.native_words && ends_without_rule(head.native_end));
	uint32_t rule_sum = 0;
	stack_out->first_bit = head.native_words ? addresses[0] & INTERRUPTED_BIT : 0;
	for (size_t i = 0; i < head.native_words; i++) {
		uint64_t bit = i ? 0 : stack_out->first_bit;
		struct point *point = points_get_native(points, space, addresses[i] & ~bit, bit);
		if (!point) {
			end_at_false_address(stack_out, addresses[i]);
			break;
		}
		stack_out->points[stack_out->depth++] = point;
		if (i < with_rules)
			rule_sum = rule_sum_add(rule_sum, rule_of(point));
	}
	/* Some rule was that of code which has gone, and only the first frame took none. */
	if (rule_sum != head.rule_sum ||
	    (head.native_end == STACK_NOT_CODE && !stack_out->has_false_address)) {
		stack_out->depth = MIN(stack_out->depth, 1);
		stack_out->end = STACK_STALE_RULE;
		stack_out->has_false_address = false;
	}
}

void native_stack_unwind(struct points *points, const struct address_space *space,
			 const struct stack_image *image, const struct stack_copy *copy,
			 struct native_stack *stack_out)
{
	struct unwind_state state;
	stack_out->depth = 0;
	stack_out->has_false_address = false;
	enum stack_end end = unwind_begin(&state, image, copy);
	stack_out->first_bit = copy->pc & INTERRUPTED_BIT;
	for (bool is_interrupted = stack_out->first_bit; end == STACK_GOES_ON;) {
		struct point *point = points_get_native(points, space, state.registers[REGISTER_PC],
							is_interrupted);
		if (stack_out->depth == MAX_NATIVE_FRAMES) {
			end = STACK_TOO_DEEP;
			break;
		}
		if (!point) {
			end_at_false_address(stack_out, state.registers[REGISTER_PC]);
			return;
		}
		stack_out->points[stack_out->depth++] = point;
		end = point->row ? unwind_step(&state, point->row) : STACK_BAD_RULE;
		is_interrupted = point->row && point->row->is_signal_frame;
	}
	stack_out->end = end;
}

void native_stack_publish(const struct native_stack *stack, uint64_t salt, struct rule_table *rules)
{
	for (size_t i = 0; i < stack->depth; i++) {
		const struct point *point = stack->points[i];
		/* Until then, it is not known whether the rule has to start a walk of Python. */
		if (!point->module || python_interpreter_is_decided(point->module))
			rule_table_put(rules, salt, point->address | (i ? 0 : stack->first_bit),
				       rule_of(point));
		if (point->rule.kind == RULE_NEEDS_COPY)
			return;
	}
	/* Code that was interrupted is code, although its mapping may not be known yet. */
	if (stack->has_false_address && (stack->depth || !stack->first_bit))
		rule_table_put(rules, salt, stack->false_address,
			       (union frame_rule){ .kind = RULE_NOT_CODE });
}
