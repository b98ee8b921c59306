/* Follows which slices are open in each thread, and so finds each call's stack and operator. */
#include "base/log.h"
#include "formats/kineto/arguments.h"
#include "formats/kineto/interpreter_state.h"

enum { MAX_OPEN_SLICES = 1 << 11, MAX_GRAPH_KERNELS = 1 << 20, FIRST_MADE_UP_TID = 1 << 30 };

struct seen_track {
	struct seen_thread *thread;
	uint64_t too_deep; /* Its open slices that the thread had no room for. */
};

struct interpreter *interpreter_create(struct sink next)
{
	struct interpreter *interpreter = NEW(struct interpreter);
	*interpreter = (struct interpreter){ next, NO_RANK };
	return interpreter;
}

void interpreter_keep_stacks(struct interpreter *interpreter)
{
	interpreter->keeps_stacks = true;
}

static void forget_trace(struct interpreter *interpreter)
{
	hashmap_for_each(entry, &interpreter->processes) {
		struct seen_process *process = entry->value;
		hashmap_free_all(&process->operators);
		hashmap_free_all(&process->stack_totals);
		free(process->name);
	}
	hashmap_for_each(entry, &interpreter->threads) {
		struct seen_thread *thread = entry->value;
		vector_deinit(&thread->open);
		free(thread->name);
		free(thread->owner);
	}
	hashmap_free_all(&interpreter->processes);
	hashmap_free_all(&interpreter->threads);
	hashmap_free_all(&interpreter->tracks);
	hashmap_deinit(&interpreter->taken_tids);
	queue_deinit(&interpreter->queue);
	names_deinit(&interpreter->names);
	*interpreter =
		(struct interpreter){ interpreter->next, NO_RANK, interpreter->keeps_stacks };
}

void interpreter_destroy(struct interpreter *interpreter)
{
	if (interpreter)
		forget_trace(interpreter);
	free(interpreter);
}

static struct seen_process *process_of(struct interpreter *interpreter, int pid)
{
	if (interpreter->latest && interpreter->latest->result.pid == pid)
		return interpreter->latest;
	struct seen_process *process = hashmap_get(&interpreter->processes, pid);
	if (!process) {
		process = NEW(struct seen_process);
		process->result.pid = pid;
		process->rank = NO_RANK;
		hashmap_put(&interpreter->processes, pid, process);
	}
	return interpreter->latest = process;
}

/* Sinks tell threads apart by a positive tid alone. */
static int take_tid(struct interpreter *interpreter, int64_t wanted)
{
	bool is_usable = wanted > 0 && wanted < FIRST_MADE_UP_TID &&
			 !hashmap_get_number(&interpreter->taken_tids, wanted);
	int tid = is_usable ? (int)wanted : FIRST_MADE_UP_TID + (int)interpreter->threads.count;
	hashmap_put_number(&interpreter->taken_tids, tid, 1);
	return tid;
}

static void add_track(struct interpreter *interpreter, const struct foreign_track *track)
{
	bool is_numbered = track->kind == TRACK_OF_THREAD;
	if ((!is_numbered && track->kind != TRACK_OF_NO_THREAD) ||
	    hashmap_get(&interpreter->tracks, track->id))
		return;
	struct seen_process *process = process_of(interpreter, track->pid);
	process->rank = interpreter->rank;
	if (track->pid && !process->name && *track->process_name)
		process->name = must_strdup(track->process_name);
	uint64_t key = hash_bytes(&track->tid, sizeof(track->tid), track->pid);
	if (!is_numbered)
		key = hash_string(track->name, hash_string(track->process_name, key));
	struct seen_thread *thread = hashmap_get(&interpreter->threads, key);
	if (!thread) {
		thread = NEW(struct seen_thread);
		*thread = (struct seen_thread){ process, take_tid(interpreter, track->tid),
						must_strdup(track->name) };
		thread->owner = track->pid ? NULL : must_strdup(track->process_name);
		hashmap_put(&interpreter->threads, key, thread);
	}
	struct seen_track *seen = NEW(struct seen_track);
	seen->thread = thread;
	hashmap_put(&interpreter->tracks, track->id, seen);
}

static bool is_call(const struct open_slice *slice)
{
	return slice->role >= ROLE_RUNTIME && slice->function;
}

static struct open_slice *open_collective(struct seen_thread *thread)
{
	vector_for_each(slice, &thread->open) {
		if (slice->role == ROLE_OPERATOR && slice->function)
			return slice;
	}
	return NULL;
}

static void submit(struct interpreter *interpreter, struct seen_thread *thread,
		   struct open_slice *call, uint64_t work)
{
	if (!work || call->submission)
		return;
	struct submission *submission = queue_submission(&interpreter->queue, work);
	call->submission = submission;
	submission->waiting_calls++;
	submission->function = call->function;
	/* An annotation takes only what no operator submitted. */
	vector_for_each(outer, &thread->open) {
		const struct operator_total *known = submission->submitter;
		if (outer->total && (outer->total->kind == OPERATOR_OF_FRAMEWORK || !known ||
				     known->kind != OPERATOR_OF_FRAMEWORK))
			submission->submitter = outer->total;
	}
	const struct open_slice *collective = open_collective(thread);
	struct held *begin =
		collective ? queue_find(&interpreter->queue, collective->begin_number) : NULL;
	if (begin && !begin->submission)
		begin->submission = queue_submission(&interpreter->queue, work);
}

/* As in a recording, one operation is one call, whatever the layers that it passes. */
static bool is_lower_layer(const struct open_slice *outer, enum slice_role role,
			   const struct function *function, uint64_t work)
{
	if (!is_call(outer))
		return false;
	if (work && outer->submission && outer->submission->foreign_id == work)
		return true;
	return outer->role == ROLE_RUNTIME && role == ROLE_DRIVER &&
	       outer->function->category == function->category && !(work && outer->submission);
}

static void begin_call(struct interpreter *interpreter, struct seen_thread *thread,
		       const struct foreign_slice *slice, struct open_slice *added)
{
	const struct function *function = function_of(&interpreter->names, &slice->name);
	struct open_slice *outer =
		thread->open.count ? &thread->open.items[thread->open.count - 1] : NULL;
	if (!function) {
		interpreter->names.is_full = true;
	} else if (outer && is_lower_layer(outer, added->role, function, slice->work)) {
		submit(interpreter, thread, outer, slice->work);
		added->role = ROLE_NONE;
		return;
	} else if (function->is_recorded || slice->work) {
		added->function = function;
		added->is_unfinished = foreign_find(&slice->args, "incomplete");
		added->is_under_way = foreign_find(&slice->args, "began_at");
		added->details = details_of_call(&interpreter->names, &slice->args);
		submit(interpreter, thread, added, slice->work);
	} else {
		added->total =
			totals_find(interpreter, thread->process, function->name, OPERATOR_CALL);
	}
	if (function)
		thread->process->open_captures =
			MAX(0, thread->process->open_captures + function->captures);
}

static void begin_operator(struct interpreter *interpreter, struct seen_thread *thread,
			   const struct foreign_slice *slice, struct open_slice *added)
{
	struct seen_process *process = thread->process;
	if (added->frame)
		added->total = totals_find(interpreter, process, added->frame->function,
					   added->role == ROLE_OPERATOR ? OPERATOR_OF_FRAMEWORK
									: OPERATOR_ANNOTATION);
	struct held begin = { HELD_COLLECTIVE_BEGIN, CATEGORY_COLLECTIVE,
			      .start_ns = added->start_ns, .process = process, .thread = thread };
	if (added->role != ROLE_OPERATOR)
		return;
	begin.function = collective_of(&interpreter->names, slice, &begin.collective);
	if (!begin.function || open_collective(thread))
		return;
	begin.stack = open_stack(interpreter, thread, thread->open.count);
	begin.is_captured = process->open_captures;
	added->function = begin.function;
	added->begin_number = queue_push(interpreter, &begin);
	process->held_calls++;
}

/* All whose pid is no number share pid 0. Kineto's own rows there must not name it. */
static void name_after_owner(struct seen_process *process, const char *owner)
{
	static const char several[] = "several processes";
	if (process->name && (!strcmp(process->name, owner) || !strcmp(process->name, several)))
		return;
	const char *name = process->name ? several : owner;
	free(process->name);
	process->name = must_strdup(name);
}

static void begin_slice(struct interpreter *interpreter, uint64_t time_ns,
			const struct foreign_slice *slice)
{
	struct seen_track *track = hashmap_get(&interpreter->tracks, slice->track);
	if (!track)
		return;
	struct seen_thread *thread = track->thread;
	if (track->too_deep || thread->open.count == MAX_OPEN_SLICES) {
		track->too_deep++;
		thread->process->result.is_over_limit = true;
		return;
	}
	struct open_slice added = { slice->track, slice_role_of(slice->category.text), time_ns };
	/* The profiler before Kineto has no categories. */
	if (thread->owner && !slice->category.size && !strcmp(thread->owner, "CPU functions"))
		added.role = ROLE_OPERATOR;
	if (thread->owner && added.role > ROLE_PYTHON)
		name_after_owner(thread->process, thread->owner);
	thread->process->is_foreign |= added.role > ROLE_PYTHON;
	thread->process->result.has_python |= added.role == ROLE_PYTHON;
	if (added.role >= ROLE_RUNTIME)
		begin_call(interpreter, thread, slice, &added);
	else if (added.role != ROLE_NONE)
		added.frame = names_frame(&interpreter->names, added.role, &slice->name);
	if (added.role == ROLE_OPERATOR || added.role == ROLE_ANNOTATION)
		begin_operator(interpreter, thread, slice, &added);
	vector_push(&thread->open, added);
}

static void close_slice(struct interpreter *interpreter, struct seen_thread *thread, size_t index,
			uint64_t time_ns, bool is_unfinished)
{
	const struct open_slice *slice = &thread->open.items[index];
	uint64_t end_ns = MAX(time_ns, slice->start_ns);
	if (slice->role > ROLE_PYTHON)
		totals_add(interpreter, thread, index, end_ns - slice->start_ns);
	if (slice->function) {
		thread->process->held_calls += is_call(slice);
		queue_push(interpreter,
			   &(struct held){
				   is_call(slice) ? HELD_CALL : HELD_COLLECTIVE_END,
				   slice->function->category, thread->process->open_captures,
				   is_unfinished || slice->is_unfinished, slice->is_under_way,
				   slice->start_ns, end_ns, .process = thread->process,
				   .thread = thread, .function = slice->function,
				   .stack = open_stack(interpreter, thread, index),
				   .submission = slice->submission, .details = slice->details });
	}
	vector_erase(&thread->open, index, 1);
	for (size_t i = index; i < thread->open.count; i++)
		thread->open.items[i].stack = NULL;
}

static void end_slice(struct interpreter *interpreter, uint64_t time_ns,
		      const struct foreign_slice *end)
{
	struct seen_track *track = hashmap_get(&interpreter->tracks, end->track);
	if (track && track->too_deep) {
		track->too_deep--;
		return;
	}
	for (size_t i = track ? track->thread->open.count : 0; i--;) {
		if (track->thread->open.items[i].track == end->track) {
			close_slice(interpreter, track->thread, i, time_ns,
				    foreign_find(&end->args, "incomplete"));
			return;
		}
	}
}

static void add_work(struct interpreter *interpreter, uint64_t time_ns,
		     const struct foreign_work *work)
{
	struct seen_process *process = process_of(interpreter, work->pid);
	process->is_foreign = true;
	if (work->device < 0 || work->device >= MAX_DEVICES) {
		process->result.stray_work++;
		return;
	}
	struct submission *submission = queue_submission(&interpreter->queue, work->id);
	struct held held = { HELD_WORK,
			     .start_ns = time_ns,
			     .end_ns = time_ns + work->duration_ns,
			     .process = process,
			     .submission = submission,
			     .details = details_of_work(&interpreter->names, work) };
	if (!submission->parts++)
		submission->first = held.details;
	else if (!held.details.is_kernel)
		submission->first.bytes += held.details.bytes;
	if (held.details.is_kernel && submission->kernels.count < MAX_GRAPH_KERNELS)
		vector_push(&submission->kernels, held.details.kernel);
	submission->device_ns += work->duration_ns;
	submission->end_ns = MAX(submission->end_ns, held.end_ns);
	process->held_work++;
	queue_push(interpreter, &held);
}

/* Facts and ids hold for one input of a merge. */
static void end_input(struct interpreter *interpreter, uint64_t time_ns)
{
	hashmap_for_each(entry, &interpreter->threads) {
		struct seen_thread *thread = entry->value;
		while (thread->open.count)
			close_slice(interpreter, thread, thread->open.count - 1, time_ns, true);
	}
	queue_settle_all(interpreter);
	hashmap_free_all(&interpreter->tracks);
	interpreter->rank = NO_RANK;
}

static void end_trace(struct interpreter *interpreter, uint64_t time_ns)
{
	end_input(interpreter, time_ns);
	hashmap_for_each(entry, &interpreter->processes) {
		struct seen_process *process = entry->value;
		process->result.is_over_limit |= interpreter->names.is_full;
		if (process->is_foreign && process->result.is_over_limit &&
		    interpreter->keeps_stacks)
			log_warning("pid %d has too many or too deep stacks, so some are missing",
				    process->result.pid);
		if (process->is_foreign)
			process_emit(&interpreter->next, process, interpreter->start_ns);
	}
	queue_play(interpreter);
	forget_trace(interpreter);
}

static void note_own_event(struct interpreter *interpreter, const struct event *event)
{
	if (event->kind == EVENT_CALL_BEGIN || event->kind == EVENT_CALL_INSTANT) {
		if (event->call->category < API_CATEGORY_COUNT)
			process_of(interpreter, event->call->pid)->has_own_calls = true;
	} else if (event->kind == EVENT_DEVICE_WORK) {
		process_of(interpreter, event->work->pid)->has_own_work = true;
	} else if (event->kind == EVENT_THREAD || event->kind == EVENT_PROCESS) {
		const struct thread_info *info = event->thread;
		struct seen_process *process = process_of(interpreter, info->pid);
		process->is_named |= info->process_name && *info->process_name;
		process->has_labels |= labels_hash(info->labels) != 0;
	} else if (event->kind == EVENT_START) {
		interpreter->start_ns = event->time_ns;
	} else if (event->kind == EVENT_END) {
		end_trace(interpreter, event->time_ns);
	}
}

static void consume(void *state, const struct event *event)
{
	struct interpreter *interpreter = state;
	switch (event->kind) {
	case EVENT_FOREIGN_FACTS:
		end_input(interpreter, event->time_ns);
		foreign_rank(&event->foreign_facts->facts, &interpreter->rank);
		break;
	case EVENT_FOREIGN_TRACK:
		add_track(interpreter, event->foreign_track);
		break;
	case EVENT_FOREIGN_BEGIN:
		begin_slice(interpreter, event->time_ns, event->foreign_slice);
		break;
	case EVENT_FOREIGN_END:
		end_slice(interpreter, event->time_ns, event->foreign_slice);
		break;
	case EVENT_FOREIGN_WORK:
		add_work(interpreter, event->time_ns, event->foreign_work);
		break;
	case EVENT_FOREIGN_INSTANT:
	case EVENT_FOREIGN_COUNTER:
		break;
	default:
		note_own_event(interpreter, event);
		interpreter->next.consume(interpreter->next.state, event);
		break;
	}
}

struct sink interpreter_sink(struct interpreter *interpreter)
{
	return (struct sink){ consume, interpreter };
}
