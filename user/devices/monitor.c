#include "devices/monitor.h"

#include <poll.h>

#include "base/text.h"
#include "devices/sampler.h"
#include "devices/sysfs.h"

#define FIRST_PAUSE_NS NS_PER_S
#define LONGEST_PAUSE_NS (64 * NS_PER_S)
#define FIRST_VALUES_TIMEOUT_NS (100 * NS_PER_MS)
#define LONGEST_DRAIN_PERIOD_NS (400 * NS_PER_MS)
#define EXIT_TIMEOUT_NS (50 * NS_PER_MS)

/* A rate takes two rounds. */
enum { ROUNDS_TO_SETTLE = 2, ROUNDS_PER_DRAIN = 4, MAX_REPORTS_PER_DRAIN = 4096 };

struct slot {
	const struct backend *backend; /* NULL once there is nothing more to try. */
	struct sampler sampler;
	struct intake intake;
	bool has_opened, has_failed;
	uint64_t restart_ns, pause_ns;
};

struct monitor {
	struct sampler_setup setup;
	struct slot slots[BACKEND_COUNT];
	int_vector targets;
	bool is_started, is_resting;
	struct sink sink;
	uint64_t rest_gap_id, rests;
	uint64_t drain_due_ns;
	struct report report;
};

#define for_each_slot(slot, monitor)                                                               \
	for (__typeof__(*(monitor)->slots) *slot = (monitor)->slots;                               \
	     (slot) < (monitor)->slots + BACKEND_COUNT; (slot)++)

static bool is_running(const struct slot *slot)
{
	return slot->sampler.fd >= 0;
}

static void fall_back(struct slot *slot)
{
	sampler_kill(&slot->sampler);
	slot->backend = slot->backend->fallback;
	slot->intake.devices.count = 0;
	slot->has_opened = slot->has_failed = false;
	slot->pause_ns = 0;
	/* One that is stuck for good must not keep its fallback from starting. */
	if (slot->backend && !sampler_reap(&slot->sampler) &&
	    clock_now_ns() - slot->sampler.started_ns > NS_PER_S)
		slot->sampler.pid = 0;
}

/* `is_final` says that the back end itself has given up, which another try would not change. */
static void handle_failure(struct slot *slot, struct error *err, bool is_final)
{
	const struct backend *backend = slot->backend;
	bool ran_long = clock_now_ns() - slot->sampler.started_ns > 4 * LONGEST_PAUSE_NS;
	slot->pause_ns = slot->pause_ns && !ran_long ? 2 * slot->pause_ns : FIRST_PAUSE_NS;
	bool retries = slot->pause_ns <= LONGEST_PAUSE_NS &&
		       (slot->has_opened || (!is_final && !backend->fallback));
	AUTO_FREE char *warning =
		retries ? must_format("%s; restarting it", err->message)
		: backend->fallback
			? must_format("%s; trying %s", err->message, backend->fallback->name)
			: must_format("%s; going on without them", err->message);
	intake_warn(&slot->intake, backend->name, warning);
	AUTO_FREE char *reason = must_format("%s counters: %s", backend->name, err->message);
	intake_begin_outage(&slot->intake, reason, slot->sampler.silent_since_ns);
	error_destroy(err);
	if (!retries) {
		fall_back(slot);
		return;
	}
	sampler_kill(&slot->sampler);
	slot->restart_ns = clock_now_ns() + slot->pause_ns;
	slot->has_failed = true;
}

static void start_if_due(struct monitor *monitor, struct slot *slot)
{
	/* Beside one that is stuck in a driver, another would only get stuck too. */
	if (is_running(slot) || !sampler_reap(&slot->sampler) || !slot->backend ||
	    clock_now_ns() < slot->restart_ns)
		return;
	struct error *err = sampler_init(&slot->sampler, slot->backend, &monitor->setup);
	if (err)
		handle_failure(slot, err, false);
}

void monitor_wake(struct monitor *monitor)
{
	monitor->is_resting = false;
	for (int i = 0; i < BACKEND_COUNT; i++) {
		const struct backend *backend = backends[i];
		if (monitor->setup.counters &&
		    (!backend->glob || sysfs_count_matches(monitor->setup.sysfs, backend->glob)))
			monitor->slots[i].backend = backend;
		start_if_due(monitor, &monitor->slots[i]);
	}
}

static void begin_rest_gap(struct monitor *monitor)
{
	if (monitor->rest_gap_id || !monitor->setup.counters)
		return;
	/* Apart from the ids of the back ends' gaps, which start with their ranks. */
	monitor->rest_gap_id = (uint64_t)RANK_OF_TRACEPOINTS << 56 | ++monitor->rests;
	struct gap gap = { monitor->rest_gap_id, .subject = GAP_OF_COUNTERS,
			   .reason = "no target uses a GPU, so the devices are left alone" };
	sink_emit(&monitor->sink, (struct event){ EVENT_GAP_BEGIN, clock_now_ns(), .gap = &gap });
}

static void end_rest_gap(struct monitor *monitor)
{
	struct gap gap = { monitor->rest_gap_id, .subject = GAP_OF_COUNTERS };
	monitor->rest_gap_id = 0;
	if (gap.id)
		sink_emit(&monitor->sink,
			  (struct event){ EVENT_GAP_END, clock_now_ns(), .gap = &gap });
}

static void end_rest_gap_if_sampling(struct monitor *monitor)
{
	bool is_back = !monitor->is_resting;
	for_each_slot(slot, monitor)
		is_back = is_back &&
			  (!slot->backend || slot->has_failed || slot->sampler.is_sampling);
	if (is_back)
		end_rest_gap(monitor);
}

void monitor_rest(struct monitor *monitor)
{
	monitor_drain(monitor);
	monitor->is_resting = true;
	for_each_slot(slot, monitor) {
		sampler_kill(&slot->sampler);
		intake_forget_devices(&slot->intake);
		slot->backend = NULL;
		slot->has_opened = slot->has_failed = false;
		slot->restart_ns = slot->pause_ns = 0;
	}
	begin_rest_gap(monitor);
}

struct monitor *monitor_create(const struct monitor_options *options)
{
	struct monitor *monitor = NEW(struct monitor);
	monitor->setup.period_ns = options->period_ns;
	monitor->setup.counters = counter_selection_needs(&options->selection);
	monitor->setup.all_processes =
		options->all_processes && registry_has_host_pids(options->registry);
	snprintf(monitor->setup.sysfs, sizeof(monitor->setup.sysfs), "%s", options->sysfs);
	for (int i = 0; i < BACKEND_COUNT; i++) {
		const struct backend *backend = backends[i];
		struct slot *slot = &monitor->slots[i];
		slot->sampler.fd = -1;
		slot->intake =
			(struct intake){ options->registry, options->sink, options->selection,
					 RANK_OF_TRACEPOINTS + 1 + i,
					 backend->gives_host_pids &&
						 !registry_has_host_pids(options->registry) };
		slot->intake.processes =
			(struct process_lists){ options->registry, slot->intake.rank };
	}
	monitor->sink = options->sink;
	monitor->is_resting = true;
	if (!options->starts_resting)
		monitor_wake(monitor);
	return monitor;
}

void monitor_destroy(struct monitor *monitor)
{
	if (!monitor)
		return;
	for_each_slot(slot, monitor)
		sampler_kill(&slot->sampler);
	uint64_t deadline_ns = clock_now_ns() + EXIT_TIMEOUT_NS;
	for_each_slot(slot, monitor) {
		while (!sampler_reap(&slot->sampler) && clock_now_ns() < deadline_ns)
			clock_sleep(NS_PER_MS);
		intake_deinit(&slot->intake);
	}
	vector_deinit(&monitor->targets);
	free(monitor);
}

static void take_report(struct slot *slot, struct report *report, size_t size)
{
	if (report->kind == REPORT_OPENED) {
		slot->has_opened = true;
	} else if (report->kind == REPORT_ABSENT && !slot->has_opened) {
		fall_back(slot);
	} else if (report->kind == REPORT_ABSENT || report->kind == REPORT_FAILED) {
		text_sanitize(report->text, sizeof(report->text));
		handle_failure(slot, error_create("%s", report->text), true);
	} else {
		intake_add(&slot->intake, slot->backend->name, report, size);
	}
}

static void drain_slot(struct monitor *monitor, struct slot *slot)
{
	size_t size = 1;
	for (int i = 0; i < MAX_REPORTS_PER_DRAIN && size && is_running(slot); i++) {
		size = sampler_receive(&slot->sampler, &monitor->report);
		if (size)
			take_report(slot, &monitor->report, size);
	}
	struct error *err = is_running(slot) && !size ? sampler_check(&slot->sampler) : NULL;
	if (err)
		handle_failure(slot, err, false);
	start_if_due(monitor, slot);
	if (monitor->is_started && !slot->sampler.has_latest_targets)
		sampler_send_targets(&slot->sampler, &monitor->targets);
}

void monitor_drain(struct monitor *monitor)
{
	for_each_slot(slot, monitor)
		drain_slot(monitor, slot);
}

void monitor_drain_if_due(struct monitor *monitor)
{
	uint64_t now_ns = clock_now_ns();
	bool is_due = now_ns >= monitor->drain_due_ns;
	if (is_due)
		monitor->drain_due_ns = now_ns + MIN(ROUNDS_PER_DRAIN * monitor->setup.period_ns,
						     LONGEST_DRAIN_PERIOD_NS);
	for_each_slot(slot, monitor) {
		if (is_due || !slot->sampler.has_latest_targets)
			drain_slot(monitor, slot);
	}
	end_rest_gap_if_sampling(monitor);
}

static bool wait_for_report(const struct slot *slot)
{
	return poll(&(struct pollfd){ slot->sampler.fd, POLLIN }, 1, 1) > 0;
}

uint64_t monitor_wait_for_reports(struct monitor *monitor, uint64_t timeout_ns)
{
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;
	for_each_slot(slot, monitor) {
		while (is_running(slot) && !slot->has_opened && !wait_for_report(slot) &&
		       clock_now_ns() < deadline_ns) {
		}
	}
	uint64_t now_ns = clock_now_ns();
	return deadline_ns - MIN(now_ns, deadline_ns);
}

void monitor_wait_for_devices(struct monitor *monitor, uint64_t timeout_ns)
{
	uint64_t deadline_ns = clock_now_ns() + timeout_ns;
	for_each_slot(slot, monitor) {
		drain_slot(monitor, slot);
		while (slot->backend && !slot->has_opened && !slot->has_failed &&
		       clock_now_ns() < deadline_ns) {
			wait_for_report(slot);
			drain_slot(monitor, slot);
		}
	}
}

void monitor_set_targets(struct monitor *monitor, const int_vector *pids)
{
	monitor->is_started = true;
	if (monitor->is_resting)
		begin_rest_gap(monitor);
	monitor->targets.count = 0;
	if (pids->count)
		vector_append(&monitor->targets, pids->items, pids->count);
	for_each_slot(slot, monitor)
		slot->sampler.has_latest_targets = false;
}

void monitor_stop(struct monitor *monitor)
{
	uint64_t deadline_ns = clock_now_ns() + FIRST_VALUES_TIMEOUT_NS;
	for_each_slot(slot, monitor) {
		slot->restart_ns = UINT64_MAX;
		drain_slot(monitor, slot);
		while (slot->sampler.is_sampling && !sampler_has_done(&slot->sampler, 1, false) &&
		       clock_now_ns() < deadline_ns) {
			wait_for_report(slot);
			drain_slot(monitor, slot);
		}
		if (is_running(slot) && !slot->has_opened)
			intake_warn(&slot->intake, slot->backend->name,
				    "it had not answered yet when the recording ended");
		sampler_kill(&slot->sampler);
		intake_end_gaps(&slot->intake, clock_now_ns());
	}
	end_rest_gap(monitor);
}

uint64_t monitor_period_ns(const struct monitor *monitor)
{
	return monitor->setup.period_ns;
}

int monitor_rank_if_open(const struct monitor *monitor, const struct backend *backend)
{
	for (int i = 0; i < BACKEND_COUNT; i++) {
		if (backends[i] == backend && monitor->slots[i].has_opened)
			return monitor->slots[i].intake.rank;
	}
	return 0;
}

bool monitor_is_settled(const struct monitor *monitor)
{
	for_each_slot(slot, monitor) {
		if (slot->backend && !slot->has_failed &&
		    !(slot->sampler.is_sampling &&
		      sampler_has_done(&slot->sampler, ROUNDS_TO_SETTLE, true)))
			return false;
	}
	return !monitor->is_resting;
}

uint64_t monitor_offered(const struct monitor *monitor, int device)
{
	uint64_t counters = 0;
	for_each_slot(slot, monitor) {
		for (int number = 0; number < MAX_DEVICES; number++)
			counters |= device == NO_DEVICE || device == number
					    ? slot->intake.offered[number]
					    : 0;
	}
	return counters;
}
