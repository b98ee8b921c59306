/* Adds up the intervals that were not observed. */
#include "analysis/profile/profiling.h"

enum { MAX_REASONS = 64, MAX_OPEN_GAPS = 1 << 16 };

static size_t reason_of(struct profile *profile, const struct gap *gap)
{
	const char *text = gap->reason ? gap->reason : "unknown";
	for (int pass = 0; pass < 2; pass++) {
		vector_for_each(reason, &profile->gap_reasons) {
			if (reason->subject == gap->subject && !strcmp(reason->reason, text))
				return (size_t)(reason - profile->gap_reasons.items);
		}
		if (profile->gap_reasons.count >= MAX_REASONS)
			text = "other reasons";
	}
	vector_push(&profile->gap_reasons, (struct gap_reason){ gap->subject, must_strdup(text) });
	return profile->gap_reasons.count - 1;
}

/* Where the idle gaps look. NULL unless it hides calls. */
static struct coverage *coverage_by_process(struct profile *profile, const struct gap *gap)
{
	if (gap->subject != GAP_OF_CALLS)
		return NULL;
	return gap->pid ? &profile_process(profile, gap->pid)->unobserved
			: &profile->state->unobserved_in_all;
}

void unobserved_begin(struct profile *profile, const struct gap *gap, uint64_t time_ns)
{
	struct profiling *state = profile->state;
	if (state->open_gaps.count >= MAX_OPEN_GAPS)
		return;
	struct open_gap *open = NEW(struct open_gap);
	*open = (struct open_gap){ { gap->id, gap->pid, .subject = gap->subject,
				     .paused_categories = gap->paused_categories },
				   reason_of(profile, gap),
				   time_ns };
	free(hashmap_put(&state->open_gaps, gap->id, open));
	coverage_begin(&state->unobserved[gap->subject], gap->id, time_ns);
	struct coverage *by_process = coverage_by_process(profile, gap);
	if (by_process)
		coverage_begin(by_process, gap->id, time_ns);
	if (gap->pid)
		profile_process(profile, gap->pid)->paused_categories |= gap->paused_categories;
}

static void close_gap(struct profile *profile, const struct open_gap *open, uint64_t time_ns)
{
	struct gap_reason *reason = &profile->gap_reasons.items[open->reason];
	reason->count += time_ns > open->start_ns;
	reason->total_ns += time_between(open->start_ns, time_ns);
	coverage_end(&profile->state->unobserved[open->gap.subject], open->gap.id, time_ns);
	struct coverage *by_process = coverage_by_process(profile, &open->gap);
	if (by_process)
		coverage_end(by_process, open->gap.id, time_ns);
}

void unobserved_end(struct profile *profile, uint64_t id, uint64_t time_ns)
{
	AUTO_FREE struct open_gap *open = hashmap_remove(&profile->state->open_gaps, id);
	if (open)
		close_gap(profile, open, time_ns);
}

void unobserved_end_all(struct profile *profile, uint64_t time_ns)
{
	hashmap_for_each(entry, &profile->state->open_gaps)
		close_gap(profile, entry->value, time_ns);
	hashmap_free_all(&profile->state->open_gaps);
}

static int compare_reasons(const void *left, const void *right)
{
	const struct gap_reason *a = left, *b = right;
	return COMPARE(b->total_ns, a->total_ns);
}

void unobserved_finish(struct profile *profile)
{
	for (int subject = 0; subject < GAP_SUBJECTS; subject++)
		profile->unobserved_ns[subject] =
			coverage_take(&profile->state->unobserved[subject], profile->span);
	vector_sort(&profile->gap_reasons, compare_reasons);
	/* Those without a length only mark a moment. */
	while (profile->gap_reasons.count &&
	       !profile->gap_reasons.items[profile->gap_reasons.count - 1].count)
		free(profile->gap_reasons.items[--profile->gap_reasons.count].reason);
}
