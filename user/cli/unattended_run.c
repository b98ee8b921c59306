#include "cli/unattended_run.h"

#include <errno.h>
#include <malloc.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/recorder_progress.h"
#include "cli/flight_settings.h"
#include "cli/target_settings.h"
#include "cli/unattended_dumps.h"
#include "unattended/supervisor.h"

#define OFF_LOOK_PERIOD_NS (250 * NS_PER_MS)
#define NO_FOLDER ((struct folder){ .fd = -1, .lock_fd = -1 })
#define DOZE_NS NS_PER_S
#define SHORTEST_PERIOD_NS (100 * NS_PER_MS)
#define SETTLE_TIMEOUT_NS (3 * NS_PER_S)
/* A run that has been killed keeps its locks for a moment. */
#define LOCK_PATIENCE_NS (2 * NS_PER_S)

static bool is_sidecar(const struct unattended_run *run)
{
	return run->settings->mode == MODE_SIDECAR;
}

bool unattended_run_is_off(struct unattended_run *run)
{
	run->off_look_ns = clock_now_ns();
	run->is_off = !lstat(run->settings->unattended.off_path, &(struct stat){ 0 });
	run->outcomes.facts.is_off = run->is_off;
	return run->is_off;
}

bool unattended_run_is_over(struct unattended_run *run)
{
	stop_signals_take(&run->signals);
	pinned_pids_drop_ended(run->pins);
	return run->signals.number || run->pins->are_gone;
}

struct error *unattended_run_count_failure(struct unattended_run *run, struct error *err)
{
	/* The first error is the one to tell. */
	if (err && run->folder.lock_fd >= 0)
		error_destroy(outcomes_note(&run->outcomes, outcome_of_error(err), NULL));
	return err;
}

struct error *unattended_run_open_folder(struct unattended_run *run)
{
	outcomes_end_run(&run->outcomes);
	folder_deinit(&run->folder);
	return folder_init(&run->folder, run->settings->unattended.folder);
}

/* A sidecar waits for a sample, but not for another sidecar. */
static struct error *lock_for_sidecar(struct unattended_run *run)
{
	struct error *err = folder_lock(&run->folder, LOCK_OF_SIDECAR, LOCK_PATIENCE_NS);
	for (bool has_told = false; !err; has_told = true) {
		err = folder_lock(&run->folder, LOCK_OF_RUN, OFF_LOOK_PERIOD_NS);
		if (!err || err->code != EBUSY || unattended_run_is_over(run))
			break;
		if (!has_told)
			log_status("%s; waiting for it", err->message);
		error_destroy(err);
		err = NULL;
	}
	return err;
}

struct error *unattended_run_claim_folder(struct unattended_run *run)
{
	struct error *err = is_sidecar(run)
				    ? lock_for_sidecar(run)
				    : folder_lock(&run->folder, LOCK_OF_RUN, LOCK_PATIENCE_NS);
	if (err && err->code == EBUSY && unattended_run_is_over(run)) {
		error_destroy(err);
		return NULL;
	}
	if (err && err->code == EBUSY)
		error_destroy(outcomes_note(&run->outcomes, OUTCOME_OVERLAPPED, NULL));
	else if (err)
		return unattended_run_count_failure(run, err);
	else
		outcomes_begin_run(&run->outcomes);
	return err;
}

struct error *unattended_run_find_targets(struct unattended_run *run)
{
	if (unattended_run_is_over(run))
		return NULL;
	struct error *err = target_settings_resolve(run->settings);
	if (!err && run->pins->absent_pid)
		err = error_create("there was no process %d when gpuobs started",
				   run->pins->absent_pid);
	return unattended_run_count_failure(run, err);
}

static double take_overhead(const struct unattended_run *run)
{
	return recorder_take_busiest(run->loop.recorder).share;
}

struct error *unattended_run_keep_folder(struct unattended_run *run)
{
	if (run->outcomes.has_ledger && folder_is_in_place(&run->folder))
		return NULL;
	struct error *err = unattended_run_open_folder(run);
	return err ? err : unattended_run_claim_folder(run);
}

/* The period ends where it began. A recording cannot wait for the new folder's lock. */
static void watch_folder(struct unattended_run *run)
{
	struct folder *next = &run->next_folder;
	if (next->fd >= 0 || folder_is_in_place(&run->folder))
		return;
	struct error *err = folder_init(next, run->folder.path);
	if (!err)
		err = folder_lock(next, LOCK_OF_SIDECAR, 0);
	if (!err)
		err = folder_lock(next, LOCK_OF_RUN, 0);
	run->has_lost_folder = err;
	if (err)
		folder_deinit(next);
	else
		run->cut_due_ns = 0;
	/* It comes again when the folder is claimed. */
	error_destroy(err);
}

static void move_to_next_folder(void *context)
{
	struct unattended_run *run = context;
	if (run->next_folder.fd < 0)
		return;
	outcomes_end_run(&run->outcomes);
	folder_deinit(&run->folder);
	run->folder = run->next_folder;
	run->next_folder = NO_FOLDER;
	log_warn_of(unattended_run_claim_folder(run));
	log_warn_of(outcomes_refresh(&run->outcomes));
}

static void plan_cut(struct unattended_run *run, uint64_t now_ns)
{
	/* On a fixed grid, so that aligned nodes stay aligned. */
	uint64_t period_ns = run->settings->unattended.rotate_ns;
	uint64_t due_in_ns = ((now_ns - run->start_ns) / period_ns + 1) * period_ns;
	/* A cut just before the end would leave a period too short to have a rate. */
	run->cut_due_ns = due_in_ns + SHORTEST_PERIOD_NS < run->settings->duration_ns
				  ? run->start_ns + due_in_ns
				  : UINT64_MAX;
}

static void cut_if_due(struct unattended_run *run)
{
	uint64_t now_ns = run->loop.drained_ns;
	if (now_ns < run->cut_due_ns && !captures_wants_cut(run->captures)) {
		run->cut_wanted_ns = 0;
		return;
	}
	if (!run->cut_wanted_ns)
		run->cut_wanted_ns = now_ns;
	if (!recorder_settle(run->loop.recorder) && now_ns - run->cut_wanted_ns < SETTLE_TIMEOUT_NS)
		return;
	run->cut_wanted_ns = 0;
	plan_cut(run, now_ns);

	struct device_capture *devices = recorder_devices(run->loop.recorder);
	monitor_drain(device_capture_monitor(devices));
	recorder_checkpoint(run->loop.recorder);
	/* Exactly where the recorder has cut its intervals off the CPU. */
	captures_cut(run->captures, recorder_drained_ns(run->loop.recorder), take_overhead(run));
	device_capture_forget_ended(devices);
}

static void follow_use(struct unattended_run *run)
{
	if (captures_take_activity(run->captures))
		gpu_use_note_call(&run->use);
	bool was_in_use = run->use.is_in_use;
	gpu_use_update(&run->use, captures_has_open_call(run->captures));
	if (run->use.has_holder)
		captures_note_use(run->captures);
	if (was_in_use && !run->use.is_in_use) {
		captures_forget_counters(run->captures);
		flight_forget_counters(run->loop.flight);
		malloc_trim(0);
	}
}

static bool is_done(void *context)
{
	struct unattended_run *run = context;
	bool is_look_due = clock_now_ns() - run->off_look_ns >= OFF_LOOK_PERIOD_NS;
	if (is_look_due)
		unattended_run_is_off(run);
	/* A recorder follows its targets by itself. */
	if (run->is_off || !run->start_ns)
		return run->is_off || (!run->loop.recorder && unattended_run_is_over(run));
	if (is_look_due && is_sidecar(run))
		watch_folder(run);
	follow_use(run);
	if (is_sidecar(run) && !run->has_lost_folder)
		cut_if_due(run);
	return run->has_lost_folder || captures_is_done(run->captures);
}

static void checkpoint(void *context)
{
	captures_checkpoint(((struct unattended_run *)context)->captures);
}

static uint64_t doze_ns(void *context)
{
	const struct unattended_run *run = context;
	uint64_t now_ns = clock_now_ns();
	return run->use.is_in_use || now_ns >= run->cut_due_ns
		       ? 0
		       : MIN(DOZE_NS, run->cut_due_ns - now_ns);
}

static void on_wake(void *context)
{
	gpu_use_note_call(&((struct unattended_run *)context)->use);
}

void unattended_run_init(struct unattended_run *run, struct record_settings *settings,
			 struct pinned_pids *pins)
{
	const struct cgroup_target *cgroup = &settings->recorder.cgroup;
	bool is_sample = settings->mode == MODE_SAMPLE;
	*run = (struct unattended_run){
		settings,
		pins,
		.folder = NO_FOLDER,
		.next_folder = NO_FOLDER,
		.pruning = { &run->folder, settings->unattended.keep_bytes },
		.outcomes = { &run->pruning,
			      { is_sample ? "sample" : "sidecar", settings->recorder.max_overhead,
				.keep_bytes = settings->unattended.keep_bytes } },
		.loop = { settings, &run->signals, run, is_done, checkpoint, doze_ns, on_wake,
			  .outlives_targets = !is_sample && (cgroup->path || cgroup->container) },
	};
	stop_signals_init(&run->signals);
	log_limit_warnings(NULL, NULL);
}

void unattended_run_deinit(struct unattended_run *run)
{
	outcomes_deinit(&run->outcomes);
	pruning_deinit(&run->pruning);
	folder_deinit(&run->folder);
	close_indirect(&run->signals.fd);
}

static void consume(void *state, const struct event *event)
{
	const struct unattended_run *run = state;
	captures_add(run->captures, event);
	flight_add(run->loop.flight, event);
}

static bool sink_is_done(void *state)
{
	return captures_is_done(((struct unattended_run *)state)->captures);
}

static uint64_t sink_room(void *state)
{
	return captures_room(((struct unattended_run *)state)->captures);
}

static void keep_warning(void *context, uint64_t time_ns, const char *text)
{
	flight_add_warning(((struct unattended_run *)context)->loop.flight, time_ns, text);
}

static struct error *attach(struct unattended_run *run)
{
	struct recorder_options options = recording_loop_prepare(run->settings);
	options.sink = (struct sink){ consume, run };
	options.sink_is_done = sink_is_done;
	options.sink_room = sink_room;
	run->loop.flight = flight_settings_create(run->settings, unattended_dumps_place(run));
	struct error *err = recorder_create(&options, &run->loop.recorder);
	if (!err)
		flight_watch_deaths(run->loop.flight);
	return err;
}

static bool wait_to_start(struct unattended_run *run)
{
	if (!recording_loop_wait_for_probes(&run->loop))
		return false;
	/* These two can be slow the first time, and must not delay an aligned start. */
	run->use = (struct gpu_use){ run->loop.recorder };
	gpu_use_update(&run->use, false);
	pruning_measure(&run->pruning);
	return recording_loop_wait_to_start(&run->loop);
}

static struct error *start(struct unattended_run *run)
{
	const struct unattended_settings *settings = &run->settings->unattended;
	struct error *err = captures_start(run->captures);
	if (err)
		return err;
	run->start_ns = clock_now_ns();
	run->cut_due_ns = UINT64_MAX;
	if (is_sidecar(run))
		plan_cut(run, run->start_ns);
	recorder_start(run->loop.recorder);
	AUTO_FREE char *target = target_settings_describe(run->settings);
	if (is_sidecar(run) || settings->is_verbose)
		log_status("recording %s to %s (%s links)", target, settings->folder,
			   attach_method_name(recorder_status(run->loop.recorder).method));
	if (run->settings->flight.stretch_ns)
		log_status("keeping the last %s in memory; `kill -USR1 %d` saves it",
			   units_duration(run->settings->flight.stretch_ns).text, getpid());
	return NULL;
}

static struct error *finish(struct unattended_run *run)
{
	if (captures_is_done(run->captures))
		log_warning("the capture was cut short, since its trace had no more room");
	captures_note_blindness(run->captures);
	recorder_stop(run->loop.recorder);
	recording_loop_finish_flight(&run->loop);
	flight_print_totals(run->loop.flight);
	/* A sample that is switched off does nothing, and one that was given up is counted. */
	if (!is_sidecar(run) && (unattended_run_is_off(run) || !supervisor_may_conclude()))
		return NULL;
	return captures_finish(run->captures, take_overhead(run));
}

struct error *unattended_run_record(struct unattended_run *run)
{
	if (unattended_run_is_over(run) || !recording_loop_wait_to_attach(&run->loop) ||
	    unattended_run_is_over(run))
		return NULL;
	const struct record_settings *settings = run->settings;
	run->captures = captures_create(&(struct captures_options){
		&run->outcomes, settings->compression, settings->max_bytes, is_sidecar(run),
		move_to_next_folder, run, settings->flight.stretch_ns ? keep_warning : NULL });
	log_limit_warnings(captures_add_warning, run->captures);

	struct error *err = attach(run);
	bool may_start = !err && wait_to_start(run);
	if (may_start)
		err = start(run);
	if (may_start && !err) {
		recording_loop_run(&run->loop);
		err = finish(run);
	} else {
		err = unattended_run_count_failure(run, err);
	}

	/* First, so that a process that stays behind with the probes inherits no draft. */
	log_limit_warnings(NULL, NULL);
	flight_destroy(run->loop.flight);
	run->loop.flight = NULL;
	captures_destroy(run->captures);
	run->captures = NULL;
	move_to_next_folder(run);
	if (run->conclude)
		err = run->conclude(run, err);
	recorder_destroy(run->loop.recorder);
	run->loop.recorder = NULL;
	run->start_ns = 0;
	return err;
}
