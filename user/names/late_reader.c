#include "names/late_reader.h"

#include <stdatomic.h>

#include "base/clock.h"
#include "base/mailbox.h"
#include "base/worker.h"
#include "process/procfs.h"

/* Unless it is stuck, the thread only has to be scheduled. */
#define STOP_TIMEOUT_NS (200 * NS_PER_MS)

struct late_reader {
	struct worker *worker;
	MAILBOX(struct late_walk *) asked, done;
	pthread_mutex_t target_lock;
	struct late_target target;
};

/* Whether no handle can have been freed or made since the probe looked. */
static bool is_current(struct late_reader *reader, const struct late_walk *walk)
{
	const struct late_target *target = &reader->target;
	pthread_mutex_lock(&reader->target_lock);
	atomic_thread_fence(memory_order_seq_cst);
	bool is_same =
		target->epoch && *target->epoch == walk->record.epoch && *target->is_recording;
	pthread_mutex_unlock(&reader->target_lock);
	return is_same;
}

static void run_round(void *context)
{
	struct late_reader *reader = context;
	struct late_target *target = &reader->target;
	late_walk_vector walks = { 0 };
	mailbox_collect(&reader->asked, &walks);
	struct remote_memory memory = { .pagemap_fd = -1 };
	vector_for_each(item, &walks) {
		struct late_walk *walk = *item;
		bool may_run =
			target->max_reads > MAPPINGS_COST_IN_READS && is_current(reader, walk);
		if (may_run && !memory.tid) {
			/* Once the first thread has ended, the process's id shows no memory. */
			remote_memory_open(&memory, procfs_thread_is_alive(target->pid, target->pid)
							    ? target->pid
							    : target->tid);
			walk->reads = MAPPINGS_COST_IN_READS;
		}
		walk->is_valid = may_run && late_walk_run(walk, &memory, target->max_reads) &&
				 is_current(reader, walk);
		target->max_reads -= walk->reads;
		mailbox_post(&reader->done, walk);
	}
	remote_memory_close(&memory);
	vector_deinit(&walks);
}

struct late_reader *late_reader_create(const struct late_target *target)
{
	struct late_reader *reader = NEW(struct late_reader);
	reader->target = *target;
	struct error *error = worker_create(
		&(struct worker_options){ "gpuobs-names", run_round, reader, NS_PER_S, -1 },
		&reader->worker);
	if (!error)
		return reader;
	error_destroy(error);
	free(reader);
	return NULL;
}

void late_reader_destroy(struct late_reader *reader)
{
	pthread_mutex_lock(&reader->target_lock);
	reader->target.epoch = NULL;
	pthread_mutex_unlock(&reader->target_lock);
	if (!worker_stop(reader->worker, STOP_TIMEOUT_NS))
		return;
	worker_destroy(reader->worker);
	late_walk_vector walks = { 0 };
	mailbox_collect(&reader->asked, &walks);
	mailbox_collect(&reader->done, &walks);
	vector_for_each(walk, &walks)
		late_walk_destroy(*walk);
	vector_deinit(&walks);
	vector_deinit(&reader->asked.queue);
	vector_deinit(&reader->done.queue);
	free(reader);
}

void late_reader_ask(struct late_reader *reader, struct late_walk *walk)
{
	mailbox_post(&reader->asked, walk);
	worker_wake(reader->worker);
}

void late_reader_collect(struct late_reader *reader, late_walk_vector *walks)
{
	mailbox_collect(&reader->done, walks);
}
