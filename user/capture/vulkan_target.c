#include "capture/vulkan_target.h"

#include <errno.h>

#include "base/clock.h"
#include "capture/probe_plan.h"
#include "process/procfs.h"

#define SEARCH_TIMEOUT_NS NS_PER_S
/* For the report of a driver's mapping to come through. */
#define MAPPING_PATIENCE_NS (2 * NS_PER_S)

static const char attaching[] = "attaching to a new Vulkan device";

struct vulkan_target {
	struct vulkan_target_options options;
	const struct table_layout *layout;
	alarm_vector unanswered;
	word_vector alarmed_tables; /* Until a search has had them. */
	bool is_due;
	bool may_have_old_devices; /* Those raise no alarm, so only the search can find them. */
	uint64_t due_ns;
	uint64_t missing_since_ns; /* 0 if nothing has been missed. */
	uint64_t last_probed_ns;
	struct table_search *overdue;
	uint64_t gap_id;
};

struct vulkan_target *vulkan_target_create(const struct vulkan_target_options *options)
{
	struct vulkan_target *target = NEW(struct vulkan_target);
	target->options = *options;
	target->layout = &probe_plan_vulkan(options->loader)->layout;
	target->may_have_old_devices = !options->since_ns;
	vulkan_target_suspect(target, options->since_ns);
	return target;
}

static void add_gap(struct gaps *gaps, int pid, uint64_t start_ns, uint64_t end_ns)
{
	if (!start_ns || end_ns <= start_ns)
		return;
	uint64_t id = gaps_begin(gaps, start_ns, pid, attaching, NULL);
	gaps_end(gaps, &id, end_ns);
}

static uint64_t earliest(uint64_t one_ns, uint64_t other_ns)
{
	return one_ns && other_ns ? MIN(one_ns, other_ns) : one_ns | other_ns;
}

/* Returns since when a thread has gone on without waiting, or 0. */
static uint64_t answer_all(struct vulkan_target *target, const struct alarms *alarms)
{
	uint64_t since_ns = 0;
	vector_for_each(alarm, &target->unanswered) {
		if (!alarms_answer(alarms, alarm))
			since_ns = earliest(since_ns, alarm->time_ns);
	}
	target->unanswered.count = 0;
	return since_ns;
}

void vulkan_target_destroy(struct vulkan_target *target, const struct alarms *alarms,
			   uint64_t time_ns)
{
	if (!target)
		return;
	add_gap(target->options.gaps, target->options.pid, answer_all(target, alarms), time_ns);
	gaps_end(target->options.gaps, &target->gap_id, time_ns);
	table_search_release(target->overdue);
	vector_deinit(&target->unanswered);
	vector_deinit(&target->alarmed_tables);
	free(target);
}

void vulkan_target_dismiss_alarm(const struct alarms *alarms, const struct device_alarm *alarm,
				 struct gaps *gaps)
{
	alarms_answer(alarms, alarm);
	add_gap(gaps, (int)alarm->key.pid, alarm->time_ns, clock_now_ns());
}

void vulkan_target_suspect(struct vulkan_target *target, uint64_t since_ns)
{
	target->is_due = true;
	target->due_ns = clock_now_ns();
	target->missing_since_ns = earliest(target->missing_since_ns, since_ns);
}

void vulkan_target_add_alarm(struct vulkan_target *target, const struct device_alarm *alarm)
{
	vector_push(&target->unanswered, *alarm);
	vector_push(&target->alarmed_tables, alarm->key.table);
	vulkan_target_suspect(target, 0);
}

/* The loader may have been unloaded, and loaded again elsewhere. */
static struct mapping loader_mapping(const struct vulkan_target *target)
{
	struct mapping latest = { .module = target->options.loader };
	vector_for_each(mapping, &target->options.space->mappings) {
		if (mapping->module == latest.module)
			latest = *mapping;
	}
	return latest;
}

static bool has_driver(const struct vulkan_target *target, const struct found_tables *found)
{
	vector_for_each(mapping, &target->options.space->mappings) {
		if (probe_plan_is_below_vulkan_loader(mapping->module) &&
		    found_tables_confirm(found, mapping, mapping->start))
			return true;
	}
	return false;
}

struct outcome {
	struct error *problem;
	bool may_pass;	   /* The problem may, so it is worth another search. */
	bool has_lost_one; /* A device has gone before its table was read. */
};

static struct outcome use_tables(struct vulkan_target *target, const struct found_tables *found,
				 probe_sites_function probe_sites, void *context)
{
	struct table_sites sites;
	table_sites_find(target->layout, found, target->options.space, &sites);
	vector_for_each(file, &sites.files) {
		if (probe_sites(context, file))
			target->last_probed_ns = clock_now_ns();
	}
	struct outcome outcome = { .has_lost_one = found->has_lost_one || sites.has_dead_table };
	target->may_have_old_devices &= !found->has_instance && has_driver(target, found);
	if (found->error) {
		outcome.problem = error_create("its Vulkan dispatch tables cannot be read: %s",
					       found->error->message);
	} else if (sites.left_out) {
		outcome.problem = error_create("%s", sites.left_out->message);
		outcome.problem->code = sites.left_out->code;
		outcome.may_pass = sites.left_out->code == EAGAIN &&
				   clock_now_ns() - target->due_ns < MAPPING_PATIENCE_NS;
	} else if (target->may_have_old_devices) {
		outcome.problem = error_create("its Vulkan dispatch tables were not found");
	}
	table_sites_deinit(&sites);
	return outcome;
}

static struct outcome search(struct vulkan_target *target, probe_sites_function probe_sites,
			     void *context)
{
	/* What an overdue one has found may be stale, but a second would only hang beside it. */
	struct table_search *search = target->overdue;
	const struct found_tables *found = NULL;
	if (!search || table_search_wait(search, 0)) {
		table_search_release(search);
		struct mapping loader = loader_mapping(target);
		search = table_search_start(target->options.pid, &loader,
					    target->layout->functions.count,
					    &target->alarmed_tables);
		found = search ? table_search_wait(search, SEARCH_TIMEOUT_NS) : NULL;
	}
	target->overdue = found ? NULL : search;
	if (!found)
		return (struct outcome){
			error_create("its Vulkan dispatch tables could not be read in time"), true
		};
	struct outcome outcome = use_tables(target, found, probe_sites, context);
	table_search_release(search);
	return outcome;
}

struct error *vulkan_target_update(struct vulkan_target *target, const struct alarms *alarms,
				   probe_sites_function probe_sites, void *context)
{
	if (!target->is_due)
		return NULL;
	struct gaps *gaps = target->options.gaps;
	int pid = target->options.pid;
	struct outcome outcome = search(target, probe_sites, context);
	/* The report of the driver's mapping is on its way, and starts the next round. */
	if (outcome.may_pass && outcome.problem && outcome.problem->code == EAGAIN) {
		error_destroy(outcome.problem);
		return NULL;
	}
	uint64_t since_ns = earliest(target->missing_since_ns, answer_all(target, alarms));
	uint64_t now_ns = clock_now_ns();
	target->missing_since_ns = 0;
	target->is_due = outcome.may_pass;
	/* A table that cannot be reached stays a problem for as long as it is asked for. */
	if (!outcome.problem)
		target->alarmed_tables.count = 0;

	if (outcome.problem && !target->gap_id && procfs_is_alive(pid)) {
		target->gap_id = gaps_begin(gaps, earliest(since_ns, now_ns), pid,
					    outcome.problem->message, NULL);
		return outcome.problem;
	}
	bool is_unsure = outcome.problem || outcome.has_lost_one;
	if (!target->gap_id)
		add_gap(gaps, pid, since_ns, is_unsure ? now_ns : target->last_probed_ns);
	if (!outcome.problem)
		gaps_end(gaps, &target->gap_id, now_ns);
	error_destroy(outcome.problem);
	return NULL;
}
