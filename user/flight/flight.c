#include "flight/flight.h"

#include <stdio.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"
#include "capture/recorder_progress.h"
#include "flight/deaths.h"
#include "flight/saver.h"
#include "flight/stalls.h"

#define TIDYING_PERIOD_NS (10 * NS_PER_S)

enum { MAX_WARNINGS = 64 };

struct flight {
	struct flight_options options;
	struct carry_over carry;
	struct history history;
	struct deaths *deaths; /* Or NULL. */
	struct stalls stalls;
	struct saver saver;
	struct progress progress;
	int_vector probed_pids;
	int last_caller_pid;
	struct look_result *look; /* It waits for the events of its time. */
	bool has_warned_of_look;
	uint64_t tidied_ns;
};

struct flight *flight_create(const struct flight_options *options)
{
	struct flight *flight = NEW(struct flight);
	flight->options = *options;
	flight->history = (struct history){ options->stretch_ns, options->max_memory_bytes };
	flight->stalls = (struct stalls){ options->stall_ns, options->apis };
	flight->saver =
		(struct saver){ &flight->options, options->stretch_ns ? &flight->history : NULL,
				&flight->carry, looker_create() };
	return flight;
}

void flight_destroy(struct flight *flight)
{
	if (!flight)
		return;
	saver_deinit(&flight->saver);
	looker_destroy(flight->saver.looker);
	look_result_destroy(flight->look);
	stalls_deinit(&flight->stalls);
	deaths_destroy(flight->deaths);
	history_deinit(&flight->history);
	carry_over_deinit(&flight->carry);
	vector_deinit(&flight->probed_pids);
	free(flight);
}

void flight_watch_deaths(struct flight *flight)
{
	if (!flight || !flight->options.stretch_ns)
		return;
	log_warn_of(deaths_create(&flight->deaths));
	vector_for_each(pid, flight->options.named_pids)
		deaths_watch(flight->deaths, *pid, WATCH_NAMED);
}

static void offer_failure(struct flight *flight, const struct event *event, const struct call *call)
{
	const struct call_args *args = &event->call_end->args;
	struct trigger trigger = { TRIGGER_FAILURE, event->time_ns, call->pid, call->tid,
				   .has_number = args_have(args, NUMBER_RESULT) };
	snprintf(trigger.name, sizeof(trigger.name), "%s", call->function);
	if (trigger.has_number)
		trigger.number = (int64_t)args->numbers[NUMBER_RESULT];
	if (args->known_texts >> TEXT_RESULT_NAME & 1)
		trigger.result_name = args->texts[TEXT_RESULT_NAME];
	saver_offer(&flight->saver, &trigger, false);
}

static void look_for_trigger(struct flight *flight, const struct event *event,
			     const struct call *ended)
{
	bool is_call = event->kind == EVENT_CALL_BEGIN || event->kind == EVENT_CALL_INSTANT;
	if (is_call && event->call->pid != flight->last_caller_pid)
		deaths_watch(flight->deaths, flight->last_caller_pid = event->call->pid,
			     WATCH_HAS_CALLED);
	if (ended && event->call_end->args.has_failed && ended->category < API_CATEGORY_COUNT)
		offer_failure(flight, event, ended);
	if (event->kind == EVENT_DEVICE_ERROR)
		saver_offer(&flight->saver,
			    &(struct trigger){ TRIGGER_XID, event->time_ns,
					       .device = event->device_error->device,
					       .number = (int64_t)event->device_error->xid },
			    false);
}

void flight_add(struct flight *flight, const struct event *event)
{
	if (!flight)
		return;
	if (event->kind == EVENT_START)
		flight->saver.start_ns = event->time_ns;
	if (event->kind == EVENT_END) {
		flight->progress =
			(struct progress){ event->time_ns, event->time_ns, event->time_ns, true };
		return;
	}
	const struct call *ended =
		event->kind == EVENT_CALL_END
			? carried_threads_innermost(&flight->carry.threads, event->call_end->tid)
			: NULL;
	if (flight->options.stall_ns)
		stalls_add(&flight->stalls, event, ended);
	if (flight->options.stretch_ns) {
		history_add(&flight->history, &flight->carry, event);
		look_for_trigger(flight, event, ended);
	}
	carry_over_pass(&flight->carry, event, &deaf_sink);
}

void flight_add_warning(struct flight *flight, uint64_t time_ns, const char *text)
{
	if (!flight)
		return;
	remark_vector *warnings = &flight->saver.warnings;
	if (warnings->count == MAX_WARNINGS) {
		free(warnings->items[0].text);
		vector_erase(warnings, 0, 1);
	}
	vector_push(warnings, (struct remark){ time_ns, must_strdup(text) });
}

void flight_request_dump(struct flight *flight)
{
	if (flight && flight->options.stretch_ns)
		saver_offer(&flight->saver, &(struct trigger){ TRIGGER_REQUEST, clock_now_ns() },
			    false);
}

static void offer_deaths(struct flight *flight, int ignored_signal)
{
	vector_for_each(pid, &flight->probed_pids)
		deaths_watch(flight->deaths, *pid, WATCH_HAS_RUNTIME);
	death_vector deaths = { 0 };
	deaths_take(flight->deaths, flight->progress.settled_ns, &deaths);
	vector_for_each(death, &deaths) {
		struct trigger trigger = { TRIGGER_DEATH, death->time_ns, (int)death->pid,
					   .number = death->signal };
		memcpy(trigger.name, death->name, sizeof(death->name));
		if ((int)death->signal != ignored_signal)
			saver_offer(&flight->saver, &trigger, false);
	}
	vector_deinit(&deaths);
}

static bool offer_stall(void *saver, const struct trigger *trigger, bool is_repeat)
{
	return saver_offer(saver, trigger, is_repeat);
}

static void judge_look(struct flight *flight)
{
	struct look_result *look = flight->look;
	if (look->failure && !flight->has_warned_of_look)
		log_warning("only calls whose return is probed can be seen to stall: %s",
			    look->failure->message);
	flight->has_warned_of_look |= look->failure != NULL;
	stalls_add_snapshot(&flight->stalls, &look->pids, &look->snapshot, look->end_ns);
	look_result_destroy(look);
	flight->look = NULL;
}

static void offer_stalls(struct flight *flight, struct recorder *recorder)
{
	struct looker *looker = flight->saver.looker;
	if (!flight->look)
		flight->look = looker_take(looker, LOOK_FOR_CALLS, 0);
	if (flight->look && flight->look->end_ns <= flight->progress.settled_ns)
		judge_look(flight);
	stalls_find(&flight->stalls, flight->progress.settled_ns, offer_stall, &flight->saver);

	int_vector tids = { 0 }, pids = { 0 };
	stalls_list_suspects(&flight->stalls, &tids);
	vector_for_each(tid, &tids)
		recorder_expect_no_calls(recorder, *tid);
	vector_deinit(&tids);
	stalls_choose(&flight->stalls, &flight->probed_pids, flight->progress.now_ns, &pids);
	if (pids.count && !flight->look)
		looker_ask(looker, LOOK_FOR_CALLS, &pids);
	vector_deinit(&pids);
}

void flight_checkpoint(struct flight *flight, struct recorder *recorder)
{
	if (!flight)
		return;
	struct progress *progress = &flight->progress;
	progress->now_ns = recorder_drained_ns(recorder);
	progress->delivered_ns = MAX(progress->delivered_ns, recorder_delivered_ns(recorder));
	progress->settled_ns = progress->delivered_ns - MIN(progress->delivered_ns, HELD_CALL_NS);
	flight->probed_pids.count = 0;
	recorder_list_probed(recorder, &flight->probed_pids);

	offer_deaths(flight, 0);
	if (flight->options.stall_ns)
		offer_stalls(flight, recorder);
	/* A dump needs the estimates and the time off the CPU up to its end. */
	if (flight->options.stretch_ns && flight->saver.triggers.count)
		recorder_settle(recorder);
	saver_advance(&flight->saver, progress, &flight->probed_pids);
	history_drop_before(&flight->history,
			    saver_needs_from_ns(&flight->saver, progress->settled_ns));
	if (progress->now_ns - flight->tidied_ns < TIDYING_PERIOD_NS)
		return;
	flight->tidied_ns = progress->now_ns;
	flight->last_caller_pid = 0;
	carry_over_forget_ended(&flight->carry);
	deaths_forget_ended(flight->deaths);
}

bool flight_is_busy(const struct flight *flight)
{
	return flight && (flight->saver.triggers.count || flight->saver.stem);
}

void flight_forget_counters(struct flight *flight)
{
	if (flight)
		carry_over_forget_levels(&flight->carry);
}

void flight_finish(struct flight *flight, int shared_signal)
{
	if (!flight)
		return;
	offer_deaths(flight, shared_signal);
	saver_advance(&flight->saver, &flight->progress, &flight->probed_pids);
}

void flight_print_totals(const struct flight *flight)
{
	if (!flight)
		return;
	const struct saver *saver = &flight->saver;
	if (saver->suppressed)
		log_status("the rate limit suppressed %s trigger%s",
			   units_count(saver->suppressed).text, plural(saver->suppressed));
	if (!saver->history)
		return;
	if (saver->failed)
		log_status("dumps that could not be saved: %s", units_count(saver->failed).text);
	if (saver->saved)
		log_status("saved %s dump%s; run `gpuobs report DUMP`, or open one at "
			   "https://ui.perfetto.dev",
			   units_count(saver->saved).text, plural(saver->saved));
	else if (!saver->failed)
		log_status("there was no trigger, so no dump was saved");
}

uint64_t flight_memory_bytes(const struct flight *flight)
{
	return flight ? flight->history.bytes : 0;
}
