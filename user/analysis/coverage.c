#include "analysis/coverage.h"

enum { MAX_INTERVALS = 4096 };

void coverage_deinit(struct coverage *coverage)
{
	hashmap_deinit(&coverage->open);
	vector_deinit(&coverage->closed);
}

static void add(struct coverage *coverage, struct interval added)
{
	added.start_ns = MAX(added.start_ns, coverage->settled_until_ns);
	if (added.end_ns <= added.start_ns)
		return;
	size_t first = vector_count_up_to(&coverage->closed, end_ns, added.start_ns);
	size_t after = vector_count_up_to(&coverage->closed, start_ns, added.end_ns);
	vector_reserve(&coverage->closed, 1);
	struct interval *items = coverage->closed.items;
	if (first < after) {
		added.start_ns = MIN(added.start_ns, items[first].start_ns);
		added.end_ns = MAX(added.end_ns, items[after - 1].end_ns);
	}
	size_t later = coverage->closed.count - after;
	memmove(items + first + 1, items + after, later * sizeof(*items));
	items[first] = added;
	coverage->closed.count = first + 1 + later;
}

static void add_open(struct coverage *coverage, uint64_t until_ns)
{
	hashmap_for_each(entry, &coverage->open)
		add(coverage, (struct interval){ entry->number - 1, until_ns });
}

static void settle_oldest(struct coverage *coverage)
{
	add_open(coverage, coverage->closed.items[coverage->closed.count - 1].end_ns);
	size_t count = (coverage->closed.count + 1) / 2;
	for (size_t i = 0; i < count; i++) {
		const struct interval *interval = &coverage->closed.items[i];
		coverage->settled_ns += interval->end_ns - interval->start_ns;
		coverage->settled_until_ns = interval->end_ns;
	}
	vector_erase(&coverage->closed, 0, count);
}

void coverage_begin(struct coverage *coverage, uint64_t id, uint64_t time_ns)
{
	hashmap_put_number(&coverage->open, id, time_ns + 1);
}

void coverage_end(struct coverage *coverage, uint64_t id, uint64_t time_ns)
{
	uint64_t after_start_ns = hashmap_get_number(&coverage->open, id);
	hashmap_remove(&coverage->open, id);
	if (after_start_ns)
		add(coverage, (struct interval){ after_start_ns - 1, time_ns });
	if (coverage->closed.count > MAX_INTERVALS)
		settle_oldest(coverage);
}

void coverage_end_all(struct coverage *coverage, uint64_t time_ns)
{
	add_open(coverage, time_ns);
	hashmap_deinit(&coverage->open);
}

uint64_t coverage_within(const struct coverage *coverage, struct interval span)
{
	if (coverage->settled_ns && span.start_ns < coverage->settled_until_ns)
		return span.end_ns - span.start_ns;
	uint64_t open_from_ns = span.end_ns;
	hashmap_for_each(entry, &coverage->open)
		open_from_ns = MIN(open_from_ns, MAX(entry->number - 1, span.start_ns));
	uint64_t covered_ns = span.end_ns - open_from_ns;
	for (size_t i = vector_count_up_to(&coverage->closed, end_ns, span.start_ns);
	     i < coverage->closed.count && coverage->closed.items[i].start_ns < open_from_ns; i++)
		covered_ns += interval_overlap(coverage->closed.items[i],
					       (struct interval){ span.start_ns, open_from_ns });
	return covered_ns;
}

uint64_t coverage_take(struct coverage *coverage, struct interval period)
{
	add_open(coverage, period.end_ns);
	uint64_t covered_ns = coverage->settled_ns;
	vector_for_each(interval, &coverage->closed) {
		covered_ns += interval_overlap(*interval, period);
		interval->start_ns = MAX(interval->start_ns, period.end_ns);
	}
	size_t over = vector_count_up_to(&coverage->closed, end_ns, period.end_ns);
	vector_erase(&coverage->closed, 0, over);
	coverage->settled_ns = 0;
	coverage->settled_until_ns = period.end_ns;
	return MIN(covered_ns, period.end_ns - period.start_ns);
}
