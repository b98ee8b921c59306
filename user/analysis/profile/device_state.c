/* Follows the devices' counters, what their throttling cost, and their errors. */
#include "analysis/profile/profiling.h"

enum { MAX_XID_KINDS = 64 };

static double share_now(const struct device_mean *means, enum counter counter, double if_unknown)
{
	return means->counters[counter].holds ? means->counters[counter].value / 100 : if_unknown;
}

/* With the values that have held until now. A device without work loses nothing to a throttle. */
static void count_throttling(struct profile *profile, int number, uint64_t time_ns)
{
	struct profiled_device *device = profile_device(profile, number);
	const struct device_mean *means = profile->means.devices[number];
	uint64_t elapsed_ns = time_between(device->counted_until_ns, time_ns);
	device->counted_until_ns += elapsed_ns;
	if (!means)
		return;
	double share = 0;
	for (int counter = COUNTER_THROTTLED_BY_POWER; counter <= COUNTER_THROTTLED_BY_HARDWARE;
	     counter++)
		share = MAX(share, share_now(means, counter, 0));
	double throttled_ns = (double)elapsed_ns * share * share_now(means, COUNTER_UTILISATION, 1);
	device->throttled_ns += throttled_ns;
	if (means->counters[COUNTER_CLOCK].holds) {
		device->clocked_ns += throttled_ns;
		device->throttled_mhz_ns += throttled_ns * means->counters[COUNTER_CLOCK].value;
	}
}

static void count_all_throttling(struct profile *profile, uint64_t time_ns)
{
	for (int number = 0; number < MAX_DEVICES; number++) {
		if (profile->devices[number])
			count_throttling(profile, number, time_ns);
	}
}

void device_state_note_launch(struct profile *profile, const struct profiled_process *process,
			      const struct site *site, uint64_t time_ns)
{
	vector_for_each(error, &profile->xids) {
		if (time_ns <= error->time_ns && time_ns >= error->launch_ns &&
		    profiled_process_may_use(process, error->device)) {
			error->process = process;
			error->site = site;
			error->launch_ns = time_ns;
		}
	}
}

/* Calls may come before or after an error of their time. */
static void note_earlier_launches(struct profile *profile, uint64_t time_ns)
{
	hashmap_for_each(entry, &profile->state->threads) {
		const struct profiled_thread *thread = entry->value;
		size_t after = vector_count_up_to(&thread->calls, start_ns, time_ns);
		while (after && thread->calls.items[after - 1].site->category != CATEGORY_LAUNCH)
			after--;
		if (after)
			device_state_note_launch(profile, thread->process,
						 thread->calls.items[after - 1].site,
						 thread->calls.items[after - 1].start_ns);
	}
}

static void add_error(struct profile *profile, uint64_t time_ns, const struct device_error *added)
{
	vector_for_each(error, &profile->xids) {
		if (error->device == added->device && error->xid == added->xid) {
			error->count++;
			return;
		}
	}
	if (profile->xids.count == MAX_XID_KINDS) {
		profile->has_merged_rows = true;
		return;
	}
	profile_device(profile, added->device);
	vector_push(&profile->xids, (struct xid_error){ added->device, added->xid, 1, time_ns });
	note_earlier_launches(profile, time_ns);
}

void device_state_add_event(struct profile *profile, const struct event *event)
{
	if (event->kind == EVENT_DEVICE)
		profile_device(profile, event->device->device);
	else if (event->kind == EVENT_COUNTERS)
		count_throttling(profile, event->counters->device, event->time_ns);
	else if (event->kind == EVENT_FREQUENCY)
		count_throttling(profile, event->level->device, event->time_ns);
	else if (event->kind == EVENT_DEVICE_ERROR)
		add_error(profile, event->time_ns, event->device_error);
	else if (event->kind == EVENT_END ||
		 (event->kind == EVENT_GAP_BEGIN && event->gap->subject == GAP_OF_COUNTERS))
		count_all_throttling(profile, event->time_ns);
	device_means_add(&profile->means, event);
}

void device_state_finish(struct profile *profile, uint64_t end_ns)
{
	count_all_throttling(profile, end_ns);
	device_means_close(&profile->means, end_ns);
}
