/* Adds the operators up, by name and by stack. */
#include "formats/kineto/interpreter_state.h"

struct operator_total *totals_find(struct interpreter *interpreter, struct seen_process *process,
				   const char *lasting_name, enum operator_kind kind)
{
	struct operator_total *total = hashmap_get(&process->operators, (uintptr_t)lasting_name);
	if (total || !names_take_room(&interpreter->names, sizeof(*total)))
		return total;
	total = NEW(struct operator_total);
	*total = (struct operator_total){ lasting_name, kind };
	hashmap_put(&process->operators, (uintptr_t)lasting_name, total);
	return total;
}

const struct stack_node *open_stack(struct interpreter *interpreter, struct seen_thread *thread,
				    size_t count)
{
	struct open_slice *open = thread->open.items;
	size_t known = count;
	while (known && !open[known - 1].stack)
		known--;
	const struct stack_node *stack = known ? open[known - 1].stack : NULL;
	for (size_t i = known; i < count; i++) {
		if (open[i].frame &&
		    !(stack = names_node(&interpreter->names, stack, open[i].frame)))
			return NULL;
		open[i].stack = stack;
	}
	return stack;
}

/* A process with calls has their stacks instead, which need the room. */
static void add_to_stack(struct interpreter *interpreter, struct seen_thread *thread, size_t index,
			 uint64_t self_ns)
{
	struct seen_process *process = thread->process;
	if (!interpreter->keeps_stacks || process->held_calls || !thread->open.items[index].frame)
		return;
	const struct stack_node *node = open_stack(interpreter, thread, index + 1);
	struct stack_total *total = hashmap_get(&process->stack_totals, (uintptr_t)node);
	if (!total) {
		if (!node || !names_take_room(&interpreter->names, sizeof(*total)))
			return;
		total = NEW(struct stack_total);
		total->node = node;
		hashmap_put(&process->stack_totals, (uintptr_t)node, total);
	}
	total->count++;
	total->self_ns += self_ns;
}

void totals_add(struct interpreter *interpreter, struct seen_thread *thread, size_t index,
		uint64_t duration_ns)
{
	const struct open_slice *slice = &thread->open.items[index];
	bool has_parent = false, is_recursive = false;
	for (size_t i = index; i--;) {
		struct open_slice *outer = &thread->open.items[i];
		is_recursive |= outer->total == slice->total;
		if (has_parent || outer->role <= ROLE_PYTHON)
			continue;
		has_parent = true;
		outer->inner_ns += duration_ns;
	}
	if (!slice->total)
		return;
	slice->total->count++;
	slice->total->total_ns += is_recursive ? 0 : duration_ns;
	uint64_t self_ns = duration_ns - MIN(duration_ns, slice->inner_ns);
	slice->total->self_ns += self_ns;
	add_to_stack(interpreter, thread, index, self_ns);
}
