#include "timing/submissions.h"

#include <stdlib.h>

#include "base/memory.h"

enum { MAX_EXPECTED = 1 << 17, MAX_LINGERING = 1 << 14 };

struct submission *submission_retain(struct submission *submission)
{
	submission->references++;
	return submission;
}

void submission_release(struct submission *submission)
{
	if (!submission || --submission->references)
		return;
	kernel_release(submission->kernel);
	free(submission);
}

static uint64_t key_of(enum agent_hook hook, uint64_t agents_id)
{
	return agents_id << 1 | (hook == AGENT_CUDA);
}

static void unlink_from_list(struct submission *submission)
{
	struct submission_list *list = submission->list;
	*(submission->older ? &submission->older->newer : &list->oldest) = submission->newer;
	*(submission->newer ? &submission->newer->older : &list->newest) = submission->older;
	list->count--;
	submission->list = NULL;
}

static void append(struct submission_list *list, struct submission *submission)
{
	submission->list = list;
	submission->older = list->newest;
	submission->newer = NULL;
	*(list->newest ? &list->newest->newer : &list->oldest) = submission;
	list->newest = submission;
	list->count++;
}

void submissions_remove(struct submissions *submissions, struct submission *submission)
{
	if (!submission->list)
		return;
	unlink_from_list(submission);
	hashmap_remove(&submissions->by_id, key_of(submission->work.hook, submission->work.id));
	submission_release(submission);
}

void submissions_deinit(struct submissions *submissions)
{
	hashmap_for_each(entry, &submissions->by_id) {
		((struct submission *)entry->value)->list = NULL;
		submission_release(entry->value);
	}
	hashmap_deinit(&submissions->by_id);
	*submissions = (struct submissions){ 0 };
}

struct submission *submissions_find(const struct submissions *submissions, enum agent_hook hook,
				    uint64_t agents_id)
{
	return hashmap_get(&submissions->by_id, key_of(hook, agents_id));
}

struct submission *submissions_add(struct submissions *submissions, const struct agent_work *work)
{
	if (submissions->expected.count + submissions->overdue.count == MAX_EXPECTED) {
		submissions->overflows++;
		submissions_remove(submissions, submissions->overdue.count
							? submissions->overdue.oldest
							: submissions->expected.oldest);
	}
	struct submission *submission = NEW(struct submission);
	submission->references = 1;
	submission->work = *work;
	append(&submissions->expected, submission);
	hashmap_put(&submissions->by_id, key_of(work->hook, work->id), submission);
	return submission;
}

void submissions_let_linger(struct submissions *submissions, struct submission *submission)
{
	if (!submission->list || submission->list == &submissions->lingering)
		return;
	if (submissions->lingering.count == MAX_LINGERING)
		submissions_remove(submissions, submissions->lingering.oldest);
	unlink_from_list(submission);
	append(&submissions->lingering, submission);
}

void submissions_doubt(struct submissions *submissions, struct submission *submission,
		       uint64_t due_ns)
{
	submission->due_ns = due_ns;
	unlink_from_list(submission);
	append(&submissions->overdue, submission);
}
