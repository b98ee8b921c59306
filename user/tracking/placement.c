#include "tracking/placement.h"

#include "base/clock.h"

#define ASK_AGAIN_NS (200 * NS_PER_MS)

enum {
	LAST_DEFAULT_STREAM = 2,
	/* An OpenCL or Vulkan device may be the CPU, and has no ordinal. */
	NO_PLATFORM = API_COUNT,
};

void process_placement_deinit(struct process_placement *placement)
{
	hashmap_deinit(&placement->streams);
	hashmap_deinit(&placement->contexts);
	for (int api = 0; api < API_COUNT; api++)
		free(placement->platforms[api].view);
	*placement = (struct process_placement){ 0 };
}

/* RCCL has NCCL's names. */
static bool has_hip(const struct placement *placement)
{
	struct process_placement *process = placement->process;
	if (!process->has_looked_for_hip) {
		vector_for_each(mapping, &placement->space->mappings)
			process->has_hip |=
				!!strstr(module_file_name(mapping->module), "libamdhip64");
	}
	process->has_looked_for_hip = true;
	return process->has_hip;
}

/* The API that numbers the devices of this call. */
static int platform_of(const struct placement *placement, const struct tracked_call *tracked)
{
	enum api api = tracked->probe->runtime->api;
	if (api == API_NCCL)
		return has_hip(placement) ? API_HIP : API_CUDA;
	if (api == API_HCCL)
		return API_ASCEND;
	return api == API_CUDA || api == API_HIP || api == API_ASCEND || api == API_LEVEL_ZERO
		       ? (int)api
		       : NO_PLATFORM;
}

static uint32_t *thread_ordinal(const struct placement *placement, int platform)
{
	struct thread_placement *thread = placement->thread;
	if (thread->loss_epoch != placement->tracking->loss_epoch)
		*thread = (struct thread_placement){ placement->tracking->loss_epoch };
	return &thread->ordinal_after[platform];
}

static uint32_t given_ordinal(const struct field_values *fields)
{
	return fields_have(fields, FIELD_ORDINAL) && fields->values[FIELD_ORDINAL] < INT32_MAX
		       ? fields->values[FIELD_ORDINAL] + 1
		       : 0;
}

static void remember(const struct placement *placement, struct hashmap *table, uint64_t handle,
		     uint32_t ordinal_after)
{
	if (!ordinal_after)
		hashmap_remove(table, handle);
	else if (handle && tracking_has_room(placement->tracking, table, handle))
		hashmap_put_number(table, handle, ordinal_after);
}

static void push(struct thread_placement *thread, uint32_t ordinal_after)
{
	if (thread->push_depth < MAX_PUSHED_CONTEXTS)
		thread->pushed[thread->push_depth] = ordinal_after;
	thread->push_depth++;
}

static uint32_t pop(struct thread_placement *thread)
{
	return thread->push_depth && --thread->push_depth < MAX_PUSHED_CONTEXTS
		       ? thread->pushed[thread->push_depth]
		       : 0;
}

static void apply_effect(const struct placement *placement, const struct tracked_call *tracked,
			 struct call_outcome outcome, uint32_t *current)
{
	struct thread_placement *thread = placement->thread;
	struct hashmap *contexts = &placement->process->contexts;
	enum effect effect = tracked->probe->row->effect;
	uint32_t given = given_ordinal(&tracked->fields);
	if (effect == EFFECT_PUSH_CONTEXT || effect == EFFECT_CREATE_CONTEXT)
		push(thread, *current);
	if (effect == EFFECT_FIND_CONTEXT || effect == EFFECT_CREATE_CONTEXT)
		remember(placement, contexts, outcome_object(outcome), given);

	if (effect == EFFECT_SET_DEVICE || effect == EFFECT_CREATE_CONTEXT) {
		*current = given;
		/* The runtime has just shown which context that device has. */
		if (thread->context_since_ns > tracked->call.start_ns)
			remember(placement, contexts, thread->context, given);
	} else if (effect == EFFECT_SET_CONTEXT || effect == EFFECT_PUSH_CONTEXT) {
		thread->context = fields_handle(&tracked->fields, FIELD_OBJECT);
		thread->context_since_ns = outcome.time_ns;
		*current = hashmap_get_number(contexts, thread->context);
	} else if (effect == EFFECT_POP_CONTEXT) {
		thread->context_since_ns = 0;
		*current = pop(thread);
	} else if (effect == EFFECT_CREATE_STREAM) {
		remember(placement, &placement->process->streams, outcome_object(outcome),
			 *current);
	}
}

void placement_end(const struct placement *placement, const struct tracked_call *tracked,
		   struct call_outcome outcome)
{
	int api = platform_of(placement, tracked);
	if (api == NO_PLATFORM || outcome_has_failed(outcome))
		return;
	/* A driver that is still starting has not opened its devices yet. */
	struct platform *platform = &placement->process->platforms[api];
	if (!platform->has_worked && !row_is_silent(tracked->probe->row))
		platform->has_worked = outcome.args || platform->calls++;
	if (tracked->probe->row->effect)
		apply_effect(placement, tracked, outcome, thread_ordinal(placement, api));
}

static const struct device_view *view_of(const struct placement *placement, int api,
					 const struct call *call)
{
	struct platform *platform = &placement->process->platforms[api];
	if (!platform->has_worked || (platform->view && (!platform->view->may_change ||
							 call->start_ns < platform->ask_again_ns)))
		return platform->view;
	if (!platform->view)
		platform->view = NEW(struct device_view);
	visible_devices_find(placement->tracking->visible, call->pid, placement->space, api,
			     platform->view);
	platform->ask_again_ns = clock_now_ns() + ASK_AGAIN_NS;
	return platform->view;
}

static uint32_t find_ordinal(const struct placement *placement, int api,
			     const struct tracked_call *tracked)
{
	const struct call *call = &tracked->call;
	if (row_has(tracked->probe->row, FIELD_ORDINAL))
		return given_ordinal(&tracked->fields);
	uint64_t stream =
		args_have(&call->args, NUMBER_STREAM) ? call->args.numbers[NUMBER_STREAM] : 0;
	if (stream > LAST_DEFAULT_STREAM) {
		uint32_t of_stream = hashmap_get_number(&placement->process->streams, stream);
		/* CUDA refuses a kernel on another device's stream. Other calls may use any. */
		if (of_stream || api != API_CUDA || !call->has_kernel)
			return of_stream;
	} else if (call->category == CATEGORY_FREE || call->category == CATEGORY_COLLECTIVE ||
		   args_have(&call->args, NUMBER_EVENT) ||
		   tracked->probe->runtime->api != (enum api)api) {
		/* These belong to their object's device. */
		return 0;
	}
	return *thread_ordinal(placement, api);
}

void placement_annotate(const struct placement *placement, struct tracked_call *tracked)
{
	struct call_args *args = &tracked->call.args;
	int api = platform_of(placement, tracked);
	if (api == NO_PLATFORM || args_have(args, NUMBER_ORDINAL) || allocates_on_host(tracked))
		return;

	const struct device_view *view = view_of(placement, api, &tracked->call);
	uint32_t ordinal_after = find_ordinal(placement, api, tracked);
	if (!ordinal_after && !(view && view->count == 1))
		return;
	uint32_t ordinal = ordinal_after ? ordinal_after - 1 : 0;
	/* Its one GPU may be two of its devices. */
	if (api != API_LEVEL_ZERO)
		args_set(args, NUMBER_ORDINAL, ordinal);
	if (view && ordinal < MAX_ORDINALS && view->devices[ordinal] != NO_DEVICE)
		args_set(args, NUMBER_DEVICE, view->devices[ordinal]);
}
