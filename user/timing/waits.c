#include "timing/waits.h"

#include "base/clock.h"
#include "runtimes/decode.h"

/* By then, every earlier submission has met its call. */
#define CUDA_LEAST_AGE_NS (150 * NS_PER_MS)
/* Parts of a graph may be in a buffer that CUPTI still holds. */
#define CUDA_PARTS_AGE_NS (500 * NS_PER_MS)
#define PATIENCE_NS NS_PER_S
/* For the error of the device's clock. */
#define TOLERANCE_NS (100 * NS_PER_US)

enum { MAX_MARKS = 1 << 16, MAX_EXPECTED_LOOKED_AT = 256, MAX_FINISHED_LOOKED_AT = 1024 };

struct mark {
	uint64_t stream, time_ns;
	int tid;
};

struct wait *wait_create(size_t event_count)
{
	struct wait *wait = must_calloc(1, sizeof(*wait) + event_count * sizeof(*wait->events));
	wait->references = 1;
	wait->event_count = event_count;
	return wait;
}

struct wait *wait_retain(struct wait *wait)
{
	if (wait)
		wait->references++;
	return wait;
}

void wait_release(struct wait *wait)
{
	if (wait && !--wait->references)
		free(wait);
}

void waits_deinit(struct waits *waits)
{
	vector_for_each(wait, &waits->open) {
		(*wait)->is_settled = true;
		wait_release(*wait);
	}
	vector_deinit(&waits->open);
	hashmap_free_all(&waits->marks);
	waits->has_several_devices = false;
}

void waits_add(struct waits *waits, struct wait *wait)
{
	vector_push(&waits->open, wait_retain(wait));
}

void waits_mark_event(struct waits *waits, uint64_t event, uint64_t stream, int tid,
		      uint64_t time_ns)
{
	if (waits->marks.count == MAX_MARKS)
		hashmap_free_all(&waits->marks);
	struct mark *mark = NEW(struct mark);
	*mark = (struct mark){ stream, time_ns, tid };
	free(hashmap_put(&waits->marks, event, mark));
}

bool waits_aim_at_event(const struct waits *waits, uint64_t event, uint64_t since_ns,
			struct wait *wait)
{
	const struct mark *mark = hashmap_get(&waits->marks, event);
	/* One that was recorded again during the wait has lost the place that counts. */
	if (!mark || mark->time_ns < since_ns || mark->time_ns > wait->start_ns)
		return false;
	wait->scope = WAIT_FOR_STREAM;
	wait->stream = mark->stream;
	wait->tid = mark->tid;
	wait->covers_until_ns = mark->time_ns;
	return true;
}

/* `work` is NULL until it has been reported. */
static bool is_on_device(const struct waits *waits, const struct wait *wait,
			 const struct submission *submission, const struct agent_work *work)
{
	if (!waits->has_several_devices)
		return true;
	return work && wait->ordinal >= 0 ? work->device == (uint64_t)wait->ordinal
					  : submission->tid == wait->tid;
}

static bool covers(const struct waits *waits, const struct wait *wait,
		   const struct submission *submission, const struct agent_work *work)
{
	if (!submission || submission->work.hook != wait->hook ||
	    submission->time_ns > wait->covers_until_ns)
		return false;
	if (wait->scope == WAIT_FOR_DEVICE)
		return is_on_device(waits, wait, submission, work);
	if (wait->scope == WAIT_FOR_EVENTS) {
		size_t at = 0;
		while (at < wait->event_count && wait->events[at] != submission->event)
			at++;
		return submission->event && at < wait->event_count;
	}
	uint64_t stream = MAX(wait->stream, LEGACY_STREAM);
	/* Each device has its own default streams. */
	return submission->has_stream && MAX(submission->stream, LEGACY_STREAM) == stream &&
	       (stream != PER_THREAD_STREAM || submission->tid == wait->tid) &&
	       (stream > PER_THREAD_STREAM || is_on_device(waits, wait, submission, work));
}

enum missing { MISSING_NONE, MISSING_UNKNOWN, MISSING_SOME };

/* With `gives_up`, no later wait is held up by the same submissions. */
static enum missing look_for_missing(const struct waits *waits, const struct wait *wait,
				     struct submissions *submissions, bool gives_up)
{
	enum missing missing = MISSING_NONE;
	struct submission *next = submissions->expected.oldest;
	for (size_t count = 0; next && next->time_ns <= wait->end_ns; count++) {
		if (count == MAX_EXPECTED_LOOKED_AT)
			return MAX(missing, MISSING_UNKNOWN);
		struct submission *submission = next;
		next = next->newer;
		if (!covers(waits, wait, submission, NULL))
			continue;
		if (!gives_up)
			return MISSING_SOME;
		missing = MISSING_SOME;
		submissions_doubt(submissions, submission, wait->end_ns);
	}
	return missing;
}

static void choose_work(const struct waits *waits, struct wait *wait, struct finished_work *held)
{
	struct {
		struct finished *items;
		size_t count;
	} view = { held->all.items + held->first, held->all.count - held->first };
	size_t end = vector_count_up_to(&view, end_ns, wait->end_ns + TOLERANCE_NS);
	for (size_t at = end; at-- && end - at <= MAX_FINISHED_LOOKED_AT;) {
		struct finished *finished = &view.items[at];
		if (finished->end_ns < wait->start_ns)
			return;
		if (covers(waits, wait, finished->submission, &finished->work)) {
			struct submission *submission = finished->submission;
			finished->ends_wait = true;
			wait->work = submission->id + submission->has_parts;
			return;
		}
	}
}

static bool try_to_settle(const struct waits *waits, struct wait *wait,
			  struct submissions *submissions, struct finished_work *held,
			  uint64_t now_ns)
{
	uint64_t age_ns = now_ns - MIN(now_ns, wait->end_ns);
	if (wait->hook == AGENT_CUDA &&
	    age_ns < (held->latest_submission_ns > wait->end_ns ? CUDA_LEAST_AGE_NS
								: CUDA_PARTS_AGE_NS))
		return false;
	enum missing missing = look_for_missing(waits, wait, submissions, false);
	if (missing != MISSING_NONE && age_ns < PATIENCE_NS)
		return false;
	if (missing == MISSING_SOME)
		look_for_missing(waits, wait, submissions, true);
	if (missing != MISSING_SOME && held->all.count)
		choose_work(waits, wait, held);
	wait->is_settled = true;
	return true;
}

uint64_t waits_settle(struct waits *waits, struct submissions *submissions,
		      struct finished_work *held, uint64_t now_ns)
{
	size_t count = 0;
	while (count < waits->open.count &&
	       try_to_settle(waits, waits->open.items[count], submissions, held, now_ns))
		wait_release(waits->open.items[count++]);
	vector_erase(&waits->open, 0, count);
	return waits->open.count ? MIN(waits->open.items[0]->end_ns, now_ns) : now_ns;
}
