/*
 * A call waits in a ring until its work has had time to come. Then it is settled, and waits for the
 * trace's end, on disk if there are many.
 */
#include "base/log.h"
#include "formats/kineto/interpreter_state.h"
#include <unistd.h>

enum {
	/* Drivers block a thread that is a few thousand launches ahead. */
	RING_SIZE = 1 << 16,
	SETTLED_IN_MEMORY = 1 << 16,
	/* The device's clock is mapped to the host's, and can be off by this. */
	CLOCK_ERROR_NS = 20000,
};

/* Above the ids of gpuobs's own work. */
#define FIRST_ID (3ULL << 61)

static void release(struct interpreter_queue *queue, struct submission *submission)
{
	if (!submission || --submission->references)
		return;
	if (submission->submitter)
		submission->submitter->device_ns += submission->device_ns;
	hashmap_remove(&queue->submissions, submission->foreign_id);
	vector_deinit(&submission->kernels);
	vector_deinit(&submission->early_work);
	free(submission);
}

void queue_deinit(struct interpreter_queue *queue)
{
	hashmap_for_each(entry, &queue->submissions) {
		struct submission *submission = entry->value;
		vector_deinit(&submission->kernels);
		vector_deinit(&submission->early_work);
	}
	hashmap_free_all(&queue->submissions);
	free(queue->waiting);
	vector_deinit(&queue->settled);
	output_file_destroy(queue->file);
}

struct submission *queue_submission(struct interpreter_queue *queue, uint64_t foreign_id)
{
	struct submission *submission = hashmap_get(&queue->submissions, foreign_id);
	if (!submission) {
		submission = NEW(struct submission);
		*submission = (struct submission){ foreign_id, FIRST_ID + ++queue->last_id };
		hashmap_put(&queue->submissions, foreign_id, submission);
	}
	submission->references++;
	return submission;
}

static void play_filed(struct interpreter *interpreter)
{
	enum { AT_ONCE = 1 << 10 };
	struct interpreter_queue *queue = &interpreter->queue;
	if (!queue->file)
		return;
	AUTO_CLOSE int fd = output_file_read_back(queue->file);
	AUTO_FREE struct held *items = must_calloc(AT_ONCE, sizeof(*items));
	for (uint64_t done = 0; done < queue->filed; done += AT_ONCE) {
		size_t count = MIN(queue->filed - done, AT_ONCE), size = count * sizeof(*items);
		if (pread(fd, items, size, (off_t)(done * sizeof(*items))) != (ssize_t)size) {
			log_warning("cannot read a temporary file back, so %llu calls and kernels "
				    "are missing",
				    (unsigned long long)(queue->filed - done));
			break;
		}
		for (size_t i = 0; i < count; i++)
			held_emit(&interpreter->next, &items[i]);
	}
	queue->filed = 0;
	output_file_destroy(queue->file);
	queue->file = NULL;
}

void queue_play(struct interpreter *interpreter)
{
	play_filed(interpreter);
	vector_for_each(held, &interpreter->queue.settled)
		held_emit(&interpreter->next, held);
	interpreter->queue.settled.count = 0;
}

/* Without room on disk they go out now, which is wrong only if gpuobs's own calls follow. */
static void keep(struct interpreter *interpreter, const struct held *held)
{
	struct interpreter_queue *queue = &interpreter->queue;
	vector_push(&queue->settled, *held);
	if (queue->settled.count < SETTLED_IN_MEMORY)
		return;
	struct error *err = queue->file ? NULL : output_file_create_scratch(&queue->file);
	if (!err)
		err = output_file_append(queue->file, queue->settled.items,
					 queue->settled.count * sizeof(*held));
	if (!err) {
		queue->filed += queue->settled.count;
		queue->settled.count = 0;
		return;
	}
	if (!queue->has_warned)
		log_warning("calls that both PyTorch and gpuobs recorded may count twice: %s",
			    err->message);
	error_destroy(err);
	queue->has_warned = true;
	queue_play(interpreter);
}

static void take_from_work(struct held *call, const struct submission *submission)
{
	const struct work_details *first = &submission->first;
	if (call->kind != HELD_CALL || call->function->launches_graph) {
		call->details = (struct work_details){ .stream = first->stream,
						       .device = first->device,
						       .has_stream = true };
		return;
	}
	uint64_t bytes = call->details.bytes;
	call->details = *first;
	/* ROCm makes some copies with a kernel. */
	if (!first->bytes)
		call->details.bytes = bytes;
	if (call->category == CATEGORY_OTHER)
		call->category = first->is_kernel ? CATEGORY_LAUNCH : CATEGORY_COPY;
}

/* Kineto does not say what a wait is for. It cannot have been for work that ended after it. */
static void find_awaited_work(struct held *call)
{
	const struct submitted *candidates[] = { &call->thread->last, &call->thread->before_last };
	for (size_t i = 0; !call->awaited_work && i < ARRAY_SIZE(candidates); i++) {
		if (candidates[i]->end_ns <= call->end_ns + CLOCK_ERROR_NS)
			call->awaited_work = candidates[i]->id;
	}
}

static void settle_call(struct interpreter *interpreter, struct held *call)
{
	struct submission *submission = call->submission;
	bool has_work = submission && submission->parts;
	if (has_work)
		take_from_work(call, submission);
	if (call->kind == HELD_CALL && has_work) {
		call->work = submission->id;
		call->thread->before_last = call->thread->last;
		call->thread->last = (struct submitted){ submission->id, submission->end_ns };
	}
	call->is_captured &=
		!has_work && (call->category == CATEGORY_LAUNCH || call->category == CATEGORY_COPY);
	if (call->function->launches_graph)
		call->graph = names_graph(&interpreter->names, submission);
	if (call->category == CATEGORY_SYNC)
		find_awaited_work(call);
	keep(interpreter, call);
}

static void settle_work(struct interpreter *interpreter, struct held *work,
			const struct submission *submission)
{
	work->work = submission->id;
	work->function = submission->function;
	keep(interpreter, work);
}

static void settle_oldest(struct interpreter *interpreter)
{
	struct interpreter_queue *queue = &interpreter->queue;
	struct held *held = &queue->waiting[queue->popped++ % RING_SIZE];
	struct submission *submission = held->submission;
	if (held->kind != HELD_WORK)
		settle_call(interpreter, held);
	else if (submission->waiting_calls && submission->early_work.count < RING_SIZE)
		vector_push(&submission->early_work, *held);
	else
		settle_work(interpreter, held, submission);
	if (held->kind == HELD_CALL && submission && !--submission->waiting_calls) {
		vector_for_each(work, &submission->early_work)
			settle_work(interpreter, work, submission);
		submission->early_work.count = 0;
	}
	release(queue, submission);
}

uint64_t queue_push(struct interpreter *interpreter, const struct held *held)
{
	struct interpreter_queue *queue = &interpreter->queue;
	if (!queue->waiting)
		queue->waiting = must_calloc(RING_SIZE, sizeof(*queue->waiting));
	if (queue->pushed - queue->popped == RING_SIZE)
		settle_oldest(interpreter);
	queue->waiting[queue->pushed % RING_SIZE] = *held;
	return queue->pushed++;
}

struct held *queue_find(struct interpreter_queue *queue, uint64_t number)
{
	return number >= queue->popped ? &queue->waiting[number % RING_SIZE] : NULL;
}

void queue_settle_all(struct interpreter *interpreter)
{
	while (interpreter->queue.popped < interpreter->queue.pushed)
		settle_oldest(interpreter);
}
