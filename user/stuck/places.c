#include "stuck/places.h"

#include <inttypes.h>

#include "base/text.h"

enum { MAX_LISTED_RUNS = 12 };

const struct frame *place_own_frame(const struct own_code *own, const struct stuck_thread *thread)
{
	const struct stack *stack = thread->stack;
	size_t first = thread->call.caller_index;
	AUTO_FREE struct stack *callers =
		stack ? stack_create(stack->frames + first, stack->depth - first, NULL) : NULL;
	return own_code_find(own, callers) ?: own_code_find(own, stack);
}

/* Hosts may keep the same files in different folders. */
static uint64_t hash_frame(const struct frame *frame, uint64_t hash)
{
	hash = hash_string(basename(frame->file ?: frame->mapping->path), hash);
	hash = hash_bytes(&frame->line, sizeof(frame->line), hash);
	return frame->function ? hash_string(frame->function, hash)
			       : hash_bytes(&frame->elf_address, sizeof(frame->elf_address), hash);
}

static uint64_t hash_from(const struct stuck_thread *thread, size_t first)
{
	uint64_t hash = hash_string(thread->call.function ?: thread->call.library ?: "", 0);
	if (!thread->stack)
		return hash_string(thread->caveat ?: "", hash);
	for (size_t i = first; i < thread->stack->depth; i++)
		hash = hash_frame(thread->stack->frames[i], hash);
	return hash;
}

uint64_t place_of_stack(const struct stuck_thread *thread)
{
	return hash_from(thread, thread->call.caller_index);
}

uint64_t place_in_program(const struct own_code *own, const struct stuck_thread *thread)
{
	const struct frame *own_frame = place_own_frame(own, thread);
	size_t first = thread->call.caller_index;
	for (size_t i = first; thread->stack && i < thread->stack->depth; i++) {
		const struct frame *frame = thread->stack->frames[i];
		if (own_frame ? frame == own_frame : frame->is_python)
			return hash_from(thread, i);
	}
	return hash_from(thread, first);
}

char *place_describe_call(const struct stuck_thread *thread)
{
	if (thread->call.function)
		return must_format("inside %s", thread->call.function);
	if (thread->call.library)
		return must_format("inside an unknown call of %s", thread->call.library);
	if (!thread->stack)
		return must_strdup("at an unknown place");
	return must_strdup(thread->stack->cut ? "in no GPU call that its cut stack shows"
					      : "outside any GPU call");
}

char *place_describe_state(const struct stuck_thread *thread)
{
	const char *state = thread->state == STUCK_STARVED ? "waiting for a CPU"
							   : stuck_state_name(thread->state);
	if (!thread->sleeps_in)
		return must_strdup(state);
	return must_format("%s %s %s%s%s", state, strcmp(thread->sleeps_in, "disk") ? "in" : "on",
			   thread->sleeps_in, thread->file ? " on " : "", thread->file ?: "");
}

int64_t place_rank(const struct stuck_process *process)
{
	const char *rank = process->labels->texts[LABEL_RANK];
	return rank ? strtoll(rank, NULL, 10) : -1;
}

int place_compare_members(const void *left, const void *right)
{
	const struct stuck_member *a = left, *b = right;
	return COMPARE((uint64_t)place_rank(a->process), (uint64_t)place_rank(b->process))
		       ?: COMPARE(a->process->source, b->process->source)
		       ?: COMPARE(a->process->pid, b->process->pid)
				  ?: COMPARE(a->thread->tid, b->thread->tid);
}

typedef VECTOR(int64_t) number_vector;

static int compare_numbers(const void *left, const void *right)
{
	return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

static void append_runs(byte_vector *text, const char *noun, number_vector *numbers)
{
	if (!numbers->count)
		return;
	vector_sort(numbers, compare_numbers);
	const int64_t *items = numbers->items;
	text_append_format(text, "%s%s%s ", text->count ? " and " : "", noun,
			   items[0] == items[numbers->count - 1] ? "" : "s");
	for (size_t first = 0, last, runs = 0; first < numbers->count; first = last + 1) {
		if (runs++ == MAX_LISTED_RUNS) {
			text_append_format(text, " and more");
			return;
		}
		for (last = first; last + 1 < numbers->count && items[last + 1] - items[last] <= 1;)
			last++;
		text_append_format(text, "%s%" PRId64, first ? ", " : "", items[first]);
		if (items[last] != items[first])
			text_append_format(text, "-%" PRId64, items[last]);
	}
}

char *place_describe_processes(const member_vector *members)
{
	number_vector ranks = { 0 }, pids = { 0 };
	vector_for_each(member, members) {
		if (place_rank(member->process) < 0)
			vector_push(&pids, member->process->pid);
		else
			vector_push(&ranks, place_rank(member->process));
	}
	byte_vector text = { 0 };
	append_runs(&text, "rank", &ranks);
	append_runs(&text, "pid", &pids);
	vector_push(&text, '\0');
	vector_deinit(&ranks);
	vector_deinit(&pids);
	return text.items;
}
