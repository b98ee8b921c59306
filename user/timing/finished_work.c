#include "timing/finished_work.h"

enum { MAX_HELD = 1 << 17 };

void finished_release(struct finished *finished)
{
	submission_release(finished->submission);
	kernel_release(finished->kernel);
}

void finished_work_deinit(struct finished_work *held)
{
	for (size_t i = held->first; i < held->all.count; i++)
		finished_release(&held->all.items[i]);
	vector_deinit(&held->all);
	*held = (struct finished_work){ 0 };
}

void finished_work_add(struct finished_work *held, const struct finished *finished)
{
	vector_push(&held->all, *finished);
	if (finished->submission)
		held->latest_submission_ns =
			MAX(held->latest_submission_ns, finished->submission->time_ns);
}

static int compare_ends(const void *left, const void *right)
{
	return COMPARE(((const struct finished *)left)->end_ns,
		       ((const struct finished *)right)->end_ns);
}

void finished_work_sort(struct finished_work *held)
{
	if (held->first > held->all.count / 2) {
		vector_erase(&held->all, 0, held->first);
		held->sorted_end -= held->first;
		held->first = 0;
	}
	/* New ones mostly end after the old ones, and those before the earliest can stay. */
	struct finished *items = held->all.items;
	uint64_t earliest_ns = UINT64_MAX;
	bool is_sorted = true;
	for (size_t i = held->sorted_end; i < held->all.count; i++) {
		earliest_ns = MIN(earliest_ns, items[i].end_ns);
		is_sorted =
			is_sorted && (i == held->first || items[i - 1].end_ns <= items[i].end_ns);
	}
	size_t start = held->sorted_end;
	while (!is_sorted && start > held->first && items[start - 1].end_ns > earliest_ns)
		start--;
	if (!is_sorted)
		qsort(items + start, held->all.count - start, sizeof(*items), compare_ends);
	held->sorted_end = held->all.count;
}

struct finished *finished_work_take(struct finished_work *held, uint64_t before_ns)
{
	size_t count = held->sorted_end - held->first;
	return count && (count > MAX_HELD || held->all.items[held->first].end_ns < before_ns)
		       ? &held->all.items[held->first++]
		       : NULL;
}
