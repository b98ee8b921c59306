#include "analysis/work_summary.h"

#include "base/vector.h"

/* Later kernels are still in the totals, but not in the ranking. */
enum { MAX_KERNELS = 1 << 16 };

void work_summary_deinit(struct work_summary *summary)
{
	hashmap_for_each(entry, &summary->by_kernel)
		kernel_release(((struct kernel_time *)entry->value)->kernel);
	hashmap_free_all(&summary->by_kernel);
}

static void add_to_kernel(struct work_summary *summary, const struct device_work *work)
{
	struct kernel_time *time = hashmap_get(&summary->by_kernel, work->kernel->hash);
	if (!time && summary->by_kernel.count < MAX_KERNELS) {
		time = NEW(struct kernel_time);
		time->kernel = kernel_retain(work->kernel);
		hashmap_put(&summary->by_kernel, work->kernel->hash, time);
	}
	if (time) {
		time->runs++;
		time->total_ns += work->duration_ns;
	}
}

void work_summary_add(struct work_summary *summary, const struct event *event)
{
	if (event->kind == EVENT_GAP_BEGIN)
		summary->gaps += event->gap->subject == GAP_OF_DEVICE_TIMES;
	if (event->kind != EVENT_DEVICE_WORK)
		return;
	const struct device_work *work = event->work;
	++*(work->is_kernel ? &summary->kernels : &summary->transfers);
	*(work->is_kernel ? &summary->kernel_ns : &summary->transfer_ns) += work->duration_ns;
	if (work->kernel)
		add_to_kernel(summary, work);
}

static int compare_times(const void *left, const void *right)
{
	const struct kernel_time *a = left, *b = right;
	return a->total_ns != b->total_ns ? COMPARE(b->total_ns, a->total_ns)
					  : strcmp(a->kernel->full_name, b->kernel->full_name);
}

size_t work_summary_top(const struct work_summary *summary, struct kernel_time *top,
			size_t capacity)
{
	VECTOR(struct kernel_time) all = { 0 };
	hashmap_for_each(entry, &summary->by_kernel)
		vector_push(&all, *(struct kernel_time *)entry->value);
	vector_sort(&all, compare_times);
	size_t count = MIN(all.count, capacity);
	for (size_t i = 0; i < count; i++)
		top[i] = all.items[i];
	vector_deinit(&all);
	return count;
}
