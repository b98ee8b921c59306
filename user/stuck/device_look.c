#include "stuck/device_look.h"

#include "base/clock.h"
#include "devices/monitor.h"

#define PERIOD_NS (50 * NS_PER_MS)
#define POLL_NS (5 * NS_PER_MS)

struct device_look {
	struct registry *registry;
	struct monitor *monitor;
	struct stuck_snapshot *snapshot; /* NULL until the finish, before which no event comes. */
};

static void consume(void *state, const struct event *event)
{
	struct stuck_snapshot *snapshot = ((struct device_look *)state)->snapshot;
	if (!snapshot)
		return;
	stuck_add_device_event(snapshot, event);
	if (event->kind == EVENT_GAP_BEGIN) {
		AUTO_FREE char *notice =
			must_format("The devices' state is incomplete: %s.", event->gap->reason);
		stuck_add_notice(snapshot, notice);
	}
}

static bool find_target(void *context, int pid, struct thread_info *info_out)
{
	vector_for_each(process, &((struct device_look *)context)->snapshot->processes) {
		if (process->pid == pid) {
			*info_out = (struct thread_info){ pid, pid, process->name, process->name };
			return true;
		}
	}
	return false;
}

struct device_look *device_look_begin(const char *sysfs)
{
	struct device_look *look = NEW(struct device_look);
	struct sink sink = { consume, look };
	look->registry = registry_create(&(struct registry_options){ sink, find_target, look });
	look->monitor = monitor_create(&(struct monitor_options){
		sysfs, PERIOD_NS, { ALL_COUNTERS }, false, look->registry, sink });
	return look;
}

void device_look_finish(struct device_look *look, struct stuck_snapshot *snapshot,
			uint64_t deadline_ns)
{
	look->snapshot = snapshot;
	int_vector pids = { 0 };
	vector_for_each(process, &snapshot->processes)
		vector_push(&pids, process->pid);
	uint64_t now_ns = clock_now_ns();
	monitor_wait_for_devices(look->monitor, (deadline_ns - MIN(now_ns, deadline_ns)) / 2);
	monitor_set_targets(look->monitor, &pids);
	vector_deinit(&pids);
	while (monitor_drain(look->monitor),
	       !monitor_is_settled(look->monitor) && clock_now_ns() < deadline_ns)
		clock_sleep(POLL_NS);
	if (!monitor_is_settled(look->monitor))
		stuck_add_notice(snapshot,
				 "A device's driver did not answer in time, so the devices' "
				 "state is incomplete. It may be hung, or only slow.");
	monitor_stop(look->monitor);
	monitor_destroy(look->monitor);
	registry_destroy(look->registry);
	free(look);
}
