#include "capture/agent_ranges.h"

static const char records_lost[] = "records were lost";

static const struct {
	enum effect effect;
	const char *function;
} actions[AGENT_RANGE_ACTIONS] = {
	[AGENT_PUSH] = { EFFECT_RANGE_PUSH, "nvtxRangePush" },
	[AGENT_POP] = { EFFECT_RANGE_POP, "nvtxRangePop" },
	[AGENT_START] = { EFFECT_RANGE_START, "nvtxRangeStart" },
	[AGENT_END] = { EFFECT_RANGE_STOP, "nvtxRangeEnd" },
	[AGENT_MARK] = { EFFECT_MARK, "nvtxMark" },
};

static struct call slice_of(const struct note *note, int pid, int tid)
{
	struct call range = { pid,
			      tid,
			      note->time_ns,
			      CATEGORY_RANGE,
			      actions[note->range.action].function,
			      api_name(API_NVTX),
			      .label = note->range.label };
	args_set_text(&range.args, TEXT_DOMAIN, note->range.domain);
	return range;
}

static void track(struct tracker *tracker, const struct range_note *note, struct call *range,
		  unsigned int call_depth)
{
	tracker_add_range(
		tracker,
		&(struct range_call){ actions[note->action].effect, API_NVTX, note->object, false },
		range, call_depth);
}

/* A shared NVTX library has probes too. Returns how many other calls are open. */
static unsigned int take_over_from_probes(struct thread_calls *thread)
{
	unsigned int depth = thread->open_depth;
	while (depth && thread->held[depth - 1].probe &&
	       thread->held[depth - 1].probe->runtime->api == API_NVTX)
		thread->held[--depth].is_left_to_agent = true;
	return depth;
}

void agent_ranges_add(struct thread_calls *thread, struct note *note)
{
	struct timed_process *timed = thread->process->timed;
	struct thread_notes *notes = &thread->notes;
	enum agent_range_action action = note->range.action;
	if (!timing_covers(timed->shared, note->time_ns) ||
	    !(timed->shared->wanted_hooks >> AGENT_NVTX & 1))
		return;
	unsigned int call_depth = take_over_from_probes(thread);
	bool was_probed = notes->probed_effect == actions[action].effect;
	notes->probed_effect = EFFECT_NONE;
	/* A probe's end may have come before the start, and a second end does nothing. */
	if (action == AGENT_START || action == AGENT_END) {
		notes_add_started(&timed->notes, *note);
		note->range.label = NULL;
		return;
	}
	if (was_probed)
		return;

	note->time_ns = notes->last_range_ns = MAX(notes->last_range_ns, note->time_ns);
	struct call range = slice_of(note, thread->pid, thread->tid);
	struct tracker *tracker = &thread->tracker;
	if (notes->has_ranges && notes->breaks != note->range.breaks)
		thread_ranges_abandon(&tracker->ranges, tracker->tracking, &range, call_depth,
				      records_lost);
	notes->has_ranges = true;
	notes->breaks = note->range.breaks;
	track(tracker, &note->range, &range, call_depth);
}

void agent_ranges_apply_started(struct traced_process *process, struct tracking *tracking,
				uint64_t until_ns)
{
	struct notes *notes = &process->timed->notes;
	struct tracker tracker = { tracking, &process->space, &process->state };
	notes_sort_started(notes);
	for (struct note note; notes_take_started(notes, until_ns, &note); note_release(&note)) {
		if (notes->started_breaks != note.range.breaks)
			process_ranges_abandon(&process->state.ranges, tracking, note.time_ns,
					       records_lost);
		notes->started_breaks = note.range.breaks;
		struct call range = slice_of(&note, process->timed->pid, 0);
		track(&tracker, &note.range, &range, 0);
	}
}
