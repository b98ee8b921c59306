/* Follows live memory, and which site holds it. */
#include "analysis/profile/profiling.h"

struct allocation {
	struct site *site;
	uint64_t bytes;
};

static void add_pool(struct profile *profile, const struct thread_info *info)
{
	if (hashmap_get(&profile->state->pools, info->tid))
		return;
	struct memory_pool *pool = NEW(struct memory_pool);
	*pool = (struct memory_pool){ profile_process(profile, info->pid), info->tid,
				      must_strdup(info->name) };
	vector_push(&pool->process->pools, pool);
	hashmap_put(&profile->state->pools, info->tid, pool);
}

static void set_bytes(struct memory_pool *pool, uint64_t bytes)
{
	struct profiled_process *process = pool->process;
	process->live_bytes += bytes - pool->bytes;
	process->peak_live_bytes = MAX(process->peak_live_bytes, process->live_bytes);
	pool->bytes = bytes;
	pool->peak_bytes = MAX(pool->peak_bytes, bytes);
}

void memory_add_event(struct profile *profile, const struct event *event)
{
	if (event->kind == EVENT_BYTES) {
		struct memory_pool *pool = hashmap_get(&profile->state->pools, event->bytes->tid);
		if (pool)
			set_bytes(pool, event->bytes->bytes);
	} else if (event->kind == EVENT_BYTES_TRACK) {
		add_pool(profile, event->thread);
	} else if (event->kind == EVENT_MEMORY && event->level->pid) {
		struct profiled_process *process = profile_process(profile, event->level->pid);
		process->driver_peak_bytes = MAX(process->driver_peak_bytes, event->level->value);
		profiled_process_note_device(process, event->level->device);
	}
}

static void release(struct profile *profile, struct profiled_process *process, uint64_t address)
{
	AUTO_FREE struct allocation *allocation = hashmap_remove(&process->allocations, address);
	if (!allocation)
		return;
	allocation->site->held_bytes -= allocation->bytes;
	allocation->site->held_count--;
	profile->state->allocation_room++;
}

static void hold(struct profile *profile, struct profiled_process *process,
		 const struct running_call *call, uint64_t address)
{
	if (!profile->state->allocation_room)
		return;
	profile->state->allocation_room--;
	struct site *site = call->site;
	struct allocation *allocation = NEW(struct allocation);
	*allocation = (struct allocation){ site, call->bytes };
	hashmap_put(&process->allocations, address, allocation);
	site->held_bytes += allocation->bytes;
	site->held_count++;
	if (site->held_bytes > site->most_held_bytes)
		site->grown_at_launch = process->growth_by_launch.steps;
	site->most_held_bytes = MAX(site->most_held_bytes, site->held_bytes);
	site->most_held_count = MAX(site->most_held_count, site->held_count);
}

void memory_add_call(struct profile *profile, struct profiled_process *process,
		     const struct running_call *call, const struct call_args *args)
{
	enum category category = call->site->category;
	if (call->is_captured)
		return;
	if (category == CATEGORY_LAUNCH) {
		growth_step(&process->growth_by_launch, call->start_ns, process->live_bytes);
		process->calls_at_last_launch = process->growth_by_call.steps;
	}
	if (category != CATEGORY_FREE)
		growth_step(&process->growth_by_call, call->start_ns, process->live_bytes);
	if ((category != CATEGORY_ALLOC && category != CATEGORY_FREE) ||
	    !args_have(args, NUMBER_ADDRESS))
		return;
	release(profile, process, args->numbers[NUMBER_ADDRESS]);
	if (category == CATEGORY_ALLOC)
		hold(profile, process, call, args->numbers[NUMBER_ADDRESS]);
}

void memory_add_unfreed(struct profile *profile, const struct call *call)
{
	const struct call_args *args = &call->args;
	struct profiled_process *process = profile_process(profile, call->pid);
	struct site *site =
		profile_site(profile, process, call->stack, call->function, CATEGORY_ALLOC);
	site->unfreed_count += args_have(args, NUMBER_COUNT) ? args->numbers[NUMBER_COUNT] : 1;
	site->unfreed_bytes += args_have(args, NUMBER_BYTES) ? args->numbers[NUMBER_BYTES] : 0;
	process->has_doubtful_frees |= args->known_texts >> TEXT_CAVEAT & 1;
}
