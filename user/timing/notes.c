#include "timing/notes.h"

#include "process/procfs.h"

enum { MAX_THREADS = 1 << 14, MAX_BYTES = 64 << 20, KEPT_CAPACITY = 64 };

void note_release(struct note *note)
{
	if (note->kind == NOTE_SUBMISSION)
		submission_release(note->submission);
	else if (note->kind == NOTE_WAIT)
		wait_release(note->wait);
	else
		free(note->range.label);
}

static size_t bytes_of(const struct note *note)
{
	if (note->kind == NOTE_SUBMISSION)
		return sizeof(*note) + sizeof(*note->submission);
	if (note->kind == NOTE_WAIT)
		return sizeof(*note) + sizeof(*note->wait) +
		       note->wait->event_count * sizeof(uint64_t);
	return sizeof(*note) + (note->range.label ? strlen(note->range.label) : 0);
}

static void empty_queue(struct note_queue *queue)
{
	for (size_t i = queue->first; i < queue->notes.count; i++)
		note_release(&queue->notes.items[i]);
	vector_deinit(&queue->notes);
	queue->first = 0;
}

static void destroy_queue(struct note_queue *queue)
{
	empty_queue(queue);
	free(queue);
}

void notes_deinit(struct notes *notes)
{
	hashmap_for_each(entry, &notes->queues)
		destroy_queue(entry->value);
	hashmap_deinit(&notes->queues);
	empty_queue(&notes->started);
	*notes = (struct notes){ 0 };
}

static struct note_queue *queue_of(struct notes *notes, uint32_t own_tid)
{
	struct note_queue *queue = hashmap_get(&notes->queues, own_tid);
	if (!queue && notes->queues.count < MAX_THREADS) {
		queue = NEW(struct note_queue);
		hashmap_put(&notes->queues, own_tid, queue);
	}
	return queue;
}

static void push(struct notes *notes, struct note_queue *queue, struct note note)
{
	notes->bytes += bytes_of(&note);
	vector_push(&queue->notes, note);
}

static bool take(struct notes *notes, struct note_queue *queue, uint64_t until_ns,
		 struct note *note_out)
{
	if (!queue || queue->first == queue->notes.count ||
	    queue->notes.items[queue->first].time_ns > until_ns)
		return false;
	*note_out = queue->notes.items[queue->first++];
	notes->bytes -= bytes_of(note_out);
	if (queue->first <= queue->notes.count / 2)
		return true;
	vector_erase(&queue->notes, 0, queue->first);
	queue->first = 0;
	/* Or each thread would keep the room of its largest burst. */
	size_t enough = MAX(2 * queue->notes.count, KEPT_CAPACITY);
	if (queue->notes.capacity > 2 * enough) {
		queue->notes.items = must_realloc(queue->notes.items, enough, sizeof(struct note));
		queue->notes.capacity = enough;
	}
	return true;
}

void notes_add(struct notes *notes, uint32_t own_tid, struct note note)
{
	struct note_queue *queue = notes->bytes < MAX_BYTES ? queue_of(notes, own_tid) : NULL;
	if (!queue) {
		notes->overflows++;
		note_release(&note);
		return;
	}
	queue->has_ranges = queue->has_ranges || note.kind == NOTE_RANGE;
	push(notes, queue, note);
}

bool notes_take(struct notes *notes, uint32_t own_tid, uint64_t until_ns, struct note *note_out)
{
	return notes->bytes &&
	       take(notes, hashmap_get(&notes->queues, own_tid), until_ns, note_out);
}

void notes_add_started(struct notes *notes, struct note note)
{
	push(notes, &notes->started, note);
}

/* A start comes before an end of the same time. */
static int compare_times(const void *left, const void *right)
{
	const struct note *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->range.action, b->range.action);
}

void notes_sort_started(struct notes *notes)
{
	vector_erase(&notes->started.notes, 0, notes->started.first);
	notes->started.first = 0;
	vector_sort(&notes->started.notes, compare_times);
}

bool notes_take_started(struct notes *notes, uint64_t until_ns, struct note *note_out)
{
	return take(notes, &notes->started, until_ns, note_out);
}

void notes_identify(struct notes *notes, uint32_t own_tid, int tid)
{
	struct note_queue *queue = queue_of(notes, own_tid);
	if (queue)
		queue->tid = tid;
}

void notes_identify_by_listing(struct notes *notes, int pid, uint32_t own_pid, bool is_nested)
{
	bool has_strangers = false;
	hashmap_for_each(entry, &notes->queues) {
		struct note_queue *queue = entry->value;
		if (queue->tid || !queue->has_ranges)
			continue;
		/* It may have ended already, but must not pass for another process's thread. */
		int tid = entry->key <= INT32_MAX ? (int)entry->key : 0;
		int owner = is_nested || !tid ? -1 : procfs_process_of(tid);
		queue->tid = entry->key == own_pid ? pid : owner == pid || !owner ? tid : 0;
		queue->has_ranges = false;
		has_strangers = has_strangers || !queue->tid;
	}
	int_vector tids = { 0 };
	if (has_strangers && is_nested)
		procfs_list_threads(pid, &tids);
	vector_for_each(tid, &tids) {
		struct note_queue *queue =
			hashmap_get(&notes->queues, procfs_innermost_id(pid, *tid, NULL));
		if (queue)
			queue->tid = *tid;
	}
	vector_deinit(&tids);
}

void notes_forget(struct notes *notes, int tid)
{
	VECTOR(uint64_t) keys = { 0 };
	hashmap_for_each(entry, &notes->queues) {
		const struct note_queue *queue = entry->value;
		if (queue->tid == tid && queue->first == queue->notes.count)
			vector_push(&keys, entry->key);
	}
	vector_for_each(key, &keys)
		destroy_queue(hashmap_remove(&notes->queues, *key));
	vector_deinit(&keys);
}
