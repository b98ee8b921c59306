/*
 * Turns the PyTorch profiler's slices into calls, stacks and device work, for the sinks that know
 * only those. Any other event passes through. EVENT_END brings out what it has held back, which is
 * all that it makes: only then is it known whether gpuobs has recorded the same process.
 */
#pragma once

#include "event/event.h"

struct interpreter;

struct interpreter *interpreter_create(struct sink next);
void interpreter_destroy(struct interpreter *interpreter);
struct sink interpreter_sink(struct interpreter *interpreter);
/* For a sink of stacks: it gets `operator_stacks`, and the interpreter warns of what it leaves out.
 */
void interpreter_keep_stacks(struct interpreter *interpreter);

enum operator_kind { OPERATOR_OF_FRAMEWORK, OPERATOR_ANNOTATION, OPERATOR_CALL };

/* The slices of one name. Those of OPERATOR_CALL are runtime calls that gpuobs would not record. */
struct operator_total {
	const char *name;
	enum operator_kind kind;
	uint64_t count;
	uint64_t total_ns;  /* One inside another of its name adds nothing. */
	uint64_t self_ns;   /* Without the operators, annotations and calls inside. */
	uint64_t device_ns; /* Of the work that it submitted itself. */
};

/* The operators or annotations that have one stack, whose innermost frame they are. */
struct operator_stack {
	struct stack *stack;
	uint64_t count, self_ns;
};

/* What no other event can say of one process. It comes as EVENT_FOREIGN_FACTS, before its calls. */
struct interpretation {
	struct foreign_facts facts;
	int pid;
	uint64_t calls;			      /* Those that will follow. */
	uint64_t doubled_calls, doubled_work; /* Left out, since gpuobs has its own. */
	uint64_t stray_work;		      /* Left out, since its device has no valid number. */
	bool has_python, is_over_limit;
	const struct operator_total *operators;
	size_t operator_count;
	/* Only of a process without any call. */
	const struct operator_stack *operator_stacks;
	size_t operator_stack_count;
};

/* NULL for any other event. */
const struct interpretation *interpretation_of(const struct event *event);
