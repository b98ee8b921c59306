/*
 * Keeps a sampler running for each back end that has devices, and passes their values on.
 *
 * It has no thread. A sampler that hangs or crashes is killed, and started again after a pause that
 * doubles each time, until that is over a minute.
 */
#pragma once

#include "devices/intake.h"

struct backend;
struct monitor;

struct monitor_options {
	const char *sysfs;
	uint64_t period_ns;
	struct counter_selection selection;
	bool all_processes;
	struct registry *registry;
	struct sink sink;
	bool starts_resting;
};

/* The back ends open meanwhile. */
struct monitor *monitor_create(const struct monitor_options *options);
void monitor_destroy(struct monitor *monitor);

/* Until each back end has something to say. It passes nothing on, and returns the time left. */
uint64_t monitor_wait_for_reports(struct monitor *monitor, uint64_t timeout_ns);
/* Waits at most that long for the back ends, so that their devices are numbered in their order. */
void monitor_wait_for_devices(struct monitor *monitor, uint64_t timeout_ns);
/* The next drain passes them on. The first starts the sampling. */
void monitor_set_targets(struct monitor *monitor, const int_vector *pids);
void monitor_drain(struct monitor *monitor);
/* The same, but it lets a few rounds gather, which costs less than taking each by itself. */
void monitor_drain_if_due(struct monitor *monitor);
/* Waits a moment for first values that are on their way. The sink gets nothing after this. */
void monitor_stop(struct monitor *monitor);

/* Ends the samplers, so that nothing holds a driver. The time until they are back is a gap. */
void monitor_rest(struct monitor *monitor);
/* Looks for back ends afresh, also for those that were absent or had failed. */
void monitor_wake(struct monitor *monitor);

uint64_t monitor_period_ns(const struct monitor *monitor);
/* Its rank in the registry once it, or its fallback, has listed its devices; until then 0. */
int monitor_rank_if_open(const struct monitor *monitor, const struct backend *backend);
/* True when every counter that there is has had time to show. */
bool monitor_is_settled(const struct monitor *monitor);
/* The counters that were read from a device, or with NO_DEVICE from any. */
uint64_t monitor_offered(const struct monitor *monitor, int device);
