/* What the files of the interpreter share. */
#pragma once

#include "base/hashmap.h"
#include "base/output_file.h"
#include "base/vector.h"
#include "formats/kineto/interpreter.h"

enum { NO_RANK = -1 };

struct seen_process {
	struct interpretation result;
	int64_t rank;
	char *name; /* Or NULL. */
	bool is_foreign;
	bool is_named, has_labels, has_own_calls, has_own_work; /* By other events. */
	uint64_t held_calls, held_work;
	int open_captures;
	struct hashmap operators;
	struct hashmap stack_totals; /* By their node. */
};

enum slice_role {
	ROLE_NONE,
	ROLE_PYTHON,
	ROLE_OPERATOR,
	ROLE_ANNOTATION,
	ROLE_RUNTIME,
	ROLE_DRIVER,
};

/* A stack, as its innermost frame and the rest. */
struct stack_node {
	const struct stack_node *caller;
	const struct frame *frame;
};

struct stack_total {
	const struct stack_node *node;
	uint64_t count, self_ns;
};

/* What a call learns from its work. A size of 0 is an unknown one. */
struct work_details {
	struct kernel *kernel;
	uint64_t stream, bytes;
	uint32_t grid[3], block[3];
	int16_t device;
	uint8_t direction;
	bool has_stream, is_kernel;
};

struct function {
	const char *name, *api; /* Constant. */
	enum category category;
	bool is_recorded; /* Otherwise it is a call only if it submits work. */
	bool launches_graph;
	int8_t captures; /* 1 if it begins a capture, and -1 if it ends one. */
	uint8_t direction;
};

struct collective_details {
	const char *operation, *data_type; /* Constant; or NULL. */
	uint64_t communicator, count, bytes;
	uint32_t ranks;
	bool has_count;
};

enum held_kind { HELD_CALL, HELD_COLLECTIVE_BEGIN, HELD_COLLECTIVE_END, HELD_WORK };

/* Whatever it points to lasts until the trace's end, but for the submission. */
struct held {
	uint8_t kind, category;
	bool is_captured, is_unfinished, is_under_way;
	uint64_t start_ns, end_ns, work, awaited_work;
	struct seen_process *process;
	struct seen_thread *thread; /* NULL for work. */
	const struct function *function;
	const struct stack_node *stack;
	struct graph *graph;
	struct submission *submission; /* A reference, until it is settled; or NULL. */
	struct work_details details;
	struct collective_details collective;
};

/* Joins a call and its work while either waits. */
struct submission {
	uint64_t foreign_id, id;
	unsigned int references, waiting_calls;
	uint64_t parts, device_ns, end_ns;
	struct work_details first;
	const struct function *function;  /* NULL until the call has come. */
	struct operator_total *submitter; /* Or NULL. */
	VECTOR(struct kernel *) kernels;  /* Of a graph. */
	VECTOR(struct held) early_work;	  /* It must not overtake its call. */
};

struct open_slice {
	uint32_t track;
	enum slice_role role;
	uint64_t start_ns, inner_ns;
	bool is_unfinished, is_under_way; /* A cut has taken its end, or its start. */
	const struct frame *frame;	  /* NULL for a call. */
	const struct stack_node *stack;	  /* Up to here; NULL until a call needs it. */
	struct operator_total *total;	  /* NULL for a Python function and a call. */
	const struct function *function;  /* Of a call or a collective; or NULL. */
	struct work_details details;
	struct submission *submission;
	uint64_t begin_number; /* Of a collective, in the queue. */
};

struct seen_thread {
	struct seen_process *process;
	int tid;
	char *name;
	char *owner; /* What stands for its pid, if that is no number; or NULL. */
	bool is_announced;
	VECTOR(struct open_slice) open; /* Of all its lanes, the earliest first. */
	struct submitted {
		uint64_t id, end_ns;
	} last, before_last;
};

struct interpreter_names {
	struct hashmap frames, nodes, kernels, graphs, functions;
	size_t bytes;
	bool is_full;
};

struct interpreter_queue {
	struct held *waiting; /* A ring, for those whose work may yet come. */
	uint64_t pushed, popped;
	struct hashmap submissions;
	uint64_t last_id;
	VECTOR(struct held) settled; /* The latest; the others are in the file. */
	struct output_file *file;    /* Or NULL. */
	uint64_t filed;
	bool has_warned;
};

struct interpreter {
	struct sink next;
	int64_t rank; /* Of the input at hand. */
	bool keeps_stacks;
	struct hashmap processes, threads, taken_tids, tracks;
	struct seen_process *latest;
	uint64_t start_ns;
	struct interpreter_names names;
	struct interpreter_queue queue;
};

/* interpreter_names.c. Past the limit of memory, they set `is_full`, and may return NULL. */
void names_deinit(struct interpreter_names *names);
const struct frame *names_frame(struct interpreter_names *names, enum slice_role role,
				const struct hashed_text *name);
const struct stack_node *names_node(struct interpreter_names *names,
				    const struct stack_node *caller, const struct frame *frame);
struct kernel *names_kernel(struct interpreter_names *names, const struct hashed_text *name);
struct graph *names_graph(struct interpreter_names *names, const struct submission *submission);
bool names_take_room(struct interpreter_names *names, size_t bytes);

/* interpreter_calls.c */
enum slice_role slice_role_of(const char *category);
const struct function *function_of(struct interpreter_names *names, const struct hashed_text *name);
/* NULL unless the operator stands for a collective. */
const struct function *collective_of(struct interpreter_names *names,
				     const struct foreign_slice *slice,
				     struct collective_details *details_out);
struct work_details details_of_call(struct interpreter_names *names,
				    const struct foreign_args *args);
struct work_details details_of_work(struct interpreter_names *names,
				    const struct foreign_work *work);

/* interpreter_queue.c */
void queue_deinit(struct interpreter_queue *queue);
/* Returns a reference. */
struct submission *queue_submission(struct interpreter_queue *queue, uint64_t foreign_id);
/* Takes over the reference to the submission, of which a call counts as waiting already. */
uint64_t queue_push(struct interpreter *interpreter, const struct held *held);
/* NULL once it has left the queue. */
struct held *queue_find(struct interpreter_queue *queue, uint64_t number);
void queue_settle_all(struct interpreter *interpreter);
void queue_play(struct interpreter *interpreter);

/* interpreter_totals.c */
/* NULL past the limit of memory. */
struct operator_total *totals_find(struct interpreter *interpreter, struct seen_process *process,
				   const char *lasting_name, enum operator_kind kind);
/* Of the first `count` open slices. */
const struct stack_node *open_stack(struct interpreter *interpreter, struct seen_thread *thread,
				    size_t count);
/* For an open slice that ends. */
void totals_add(struct interpreter *interpreter, struct seen_thread *thread, size_t index,
		uint64_t duration_ns);

/* interpreter_events.c */
void held_emit(const struct sink *sink, const struct held *held);
void process_emit(const struct sink *sink, struct seen_process *process, uint64_t time_ns);
