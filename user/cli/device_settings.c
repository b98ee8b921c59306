#include "cli/device_settings.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/units.h"

#define MIN_PERIOD_NS NS_PER_MS
#define MAX_PERIOD_NS (3600 * NS_PER_S)

static struct device_options *devices_of(void *settings)
{
	return &((struct record_settings *)settings)->recorder.devices;
}

static struct error *add_counters(void *settings, const char *word)
{
	((struct record_settings *)settings)->has_counter_list = true;
	if (!strcmp(word, "none"))
		return NULL;
	uint64_t set = strcmp(word, "all") ? counters_matching(word) : ALL_COUNTERS;
	if (!set)
		return error_create(
			"'%s' is no counter's id or name, which `gpuobs counters` lists", word);
	devices_of(settings)->selection.counters |= set;
	devices_of(settings)->expected_counters |= counters_named(word);
	return NULL;
}

struct error *set_counters(void *settings, const char *value)
{
	return options_apply_to_list(settings, value, add_counters);
}

struct error *set_counter_period(void *settings, const char *value)
{
	uint64_t *period_ns = &devices_of(settings)->period_ns;
	struct error *err = units_parse_duration(value, period_ns);
	if (!err && (*period_ns < MIN_PERIOD_NS || *period_ns > MAX_PERIOD_NS))
		return error_create("'%s' is not between 1ms and 1h", value);
	return err;
}

static struct error *add_tracepoint(void *settings, const char *word)
{
	if (!strcmp(word, "none")) {
		((struct record_settings *)settings)->omits_default_tracepoints = true;
		return NULL;
	}
	char *pattern = must_strdup(word);
	/* As perf spells it. */
	pattern[strcspn(pattern, ":/")] = strpbrk(pattern, ":/") ? '/' : '\0';
	vector_push(&devices_of(settings)->required_tracepoints, pattern);
	return tracepoints_check_pattern(pattern);
}

struct error *set_tracepoints(void *settings, const char *value)
{
	return options_apply_to_list(settings, value, add_tracepoint);
}

struct error *set_sysfs_root(void *settings, const char *value)
{
	return options_parse_sysfs(value, &devices_of(settings)->sysfs);
}

void device_settings_complete(struct record_settings *settings, const struct trace_config *config)
{
	struct device_options *devices = devices_of(settings);
	if (!devices->sysfs)
		devices->sysfs = DEFAULT_SYSFS;
	if (!devices->period_ns && config->counter_period_ns) {
		devices->period_ns =
			MIN(MAX(config->counter_period_ns, MIN_PERIOD_NS), MAX_PERIOD_NS);
		if (devices->period_ns != config->counter_period_ns)
			log_warning("counter_period_ns is not between 1 ms and 1 h; using %s",
				    units_duration(devices->period_ns).text);
	}
	if (!devices->period_ns)
		devices->period_ns = DEFAULT_COUNTER_PERIOD_MS * NS_PER_MS;

	/* As in Perfetto, a config with data sources gets those and no others. */
	if (!settings->has_counter_list) {
		devices->selection.counters = config->has_sources ? config->counters : ALL_COUNTERS;
		devices->expected_counters = config->named_counters;
	}
	devices->selection.polls_frequency = devices->selection.polls_memory =
		!config->has_sources && devices->selection.counters;
	devices->forbids_polling = settings->has_counter_list && !devices->selection.counters;
	devices->has_default_tracepoints =
		!config->has_sources && !settings->omits_default_tracepoints;
	devices->expects_any_counter =
		config->counters && !config->named_counters && !settings->has_counter_list;
	vector_for_each(event, &config->ftrace_events)
		vector_push(&devices->optional_tracepoints, must_strdup(*event));
}
