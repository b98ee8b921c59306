#include "capture/device_capture.h"

#include <errno.h>
#include <fnmatch.h>

#include "base/clock.h"
#include "base/log.h"
#include "capture/links.h"
#include "devices/sysfs.h"

/* Calls wait in the ring meanwhile, so that the first ones have their devices too. */
#define WAKE_TIMEOUT_NS (200 * NS_PER_MS)

/* Where the kernel lacks these, polling gives the same events. */
static const struct {
	const char *path;
	enum counter counter;
} polled[] = {
	{ "power/gpu_frequency", COUNTER_CLOCK },
	{ "gpu_mem/gpu_mem_total", COUNTER_MEMORY_USED },
};

struct device_capture {
	const struct device_options *options;
	struct counter_selection selection;
	struct registry *registry;
	struct monitor *monitor;
	struct visible_devices *visible;
	struct tracepoints tracepoints;
	size_t required_count; /* They come first. */
	struct decoder decoder;
	bool is_only_polled[ARRAY_SIZE(polled)];
	bool has_checked, is_resting, is_waking;
	const struct programs *programs;
};

/* Returns true if the pattern names an event that polling gives too. */
static bool poll_instead(struct device_capture *capture, const char *pattern, bool is_missing)
{
	for (size_t i = 0; i < ARRAY_SIZE(polled) && !capture->options->forbids_polling; i++) {
		const char *path = polled[i].path;
		if (fnmatch(pattern, strchr(pattern, '/') ? path : strchr(path, '/') + 1, 0))
			continue;
		capture->selection.polls_frequency |= polled[i].counter == COUNTER_CLOCK;
		capture->selection.polls_memory |= polled[i].counter == COUNTER_MEMORY_USED;
		capture->is_only_polled[i] |= is_missing;
		return true;
	}
	return false;
}

static struct error *add_named(struct device_capture *capture, int events_fd,
			       const struct error *no_tracefs, const char *pattern)
{
	struct error *err = no_tracefs ? error_create("%s", no_tracefs->message)
				       : tracepoints_add(&capture->tracepoints, events_fd, pattern);
	bool is_missing = no_tracefs || (err && err->code == ENOENT);
	if (poll_instead(capture, pattern, is_missing) && is_missing) {
		error_destroy(err);
		return NULL;
	}
	return err ? error_wrap(err, "tracepoint %s", pattern) : NULL;
}

static bool wants_tracepoints(const struct device_options *options)
{
	return options->has_default_tracepoints || options->required_tracepoints.count ||
	       options->optional_tracepoints.count;
}

static struct error *find_tracepoints(struct device_capture *capture)
{
	const struct device_options *options = capture->options;
	if (!wants_tracepoints(options))
		return NULL;
	AUTO_CLOSE int events_fd = -1;
	struct error *no_tracefs = tracefs_open(options->sysfs, &events_fd), *err = NULL;
	vector_for_each(pattern, &options->required_tracepoints) {
		if (capture->is_waking)
			log_warn_of(add_named(capture, events_fd, no_tracefs, *pattern));
		else if (!err)
			err = add_named(capture, events_fd, no_tracefs, *pattern);
	}
	capture->required_count = capture->is_waking ? 0 : capture->tracepoints.all.count;
	vector_for_each(pattern, &options->optional_tracepoints)
		log_warn_of(err ? NULL : add_named(capture, events_fd, no_tracefs, *pattern));
	if (options->has_default_tracepoints && !no_tracefs)
		tracepoints_add_defaults(&capture->tracepoints, events_fd, options->sysfs);
	else if (options->has_default_tracepoints && !err && !capture->is_waking)
		log_status("no kernel tracepoints: %s", no_tracefs->message);
	error_destroy(no_tracefs);
	return err;
}

static bool has_one_gpu(const char *sysfs)
{
	return sysfs_count_matches(sysfs, "class/drm/renderD*") <= 1;
}

struct error *device_capture_create(const struct device_capture_options *options,
				    struct device_capture **capture_out)
{
	struct device_capture *capture = *capture_out = NEW(struct device_capture);
	const struct device_options *devices = capture->options = options->devices;
	struct sink sink = options->events.sink;
	capture->selection = devices->selection;
	capture->is_resting = devices->starts_resting;
	capture->registry = registry_create(&options->events);
	capture->decoder = (struct decoder){
		&capture->tracepoints, capture->registry, sink, devices->sysfs, { sink }
	};
	capture->decoder.has_one_gpu = has_one_gpu(devices->sysfs);
	struct error *err = find_tracepoints(capture);
	if (err)
		return err;
	capture->monitor = monitor_create(&(struct monitor_options){
		devices->sysfs, devices->period_ns, capture->selection, options->all_processes,
		capture->registry, sink, devices->starts_resting });
	capture->visible =
		visible_devices_create(capture->registry, capture->monitor, devices->sysfs);
	return NULL;
}

void device_capture_destroy(struct device_capture *capture, int_vector *link_fds)
{
	if (!capture)
		return;
	visible_devices_destroy(capture->visible);
	monitor_destroy(capture->monitor);
	decoder_deinit(&capture->decoder);
	tracepoints_give_up_links(&capture->tracepoints, link_fds);
	tracepoints_deinit(&capture->tracepoints);
	registry_destroy(capture->registry);
	free(capture);
}

void device_capture_add_needs(const struct device_capture *capture, struct program_options *options)
{
	/* A driver that is loaded later may bring any of them. */
	if (capture->is_resting && wants_tracepoints(capture->options)) {
		options->has_tracepoints = true;
		options->has_tracepoint_stacks = options->stack_period;
	}
	vector_for_each(tracepoint, &capture->tracepoints.all) {
		options->has_tracepoints = true;
		options->has_tracepoint_stacks |=
			options->stack_period && tracepoint_takes_stack(tracepoint);
	}
}

struct error *device_capture_attach(struct device_capture *capture, const struct programs *programs)
{
	capture->programs = programs;
	for (size_t i = 0; i < capture->tracepoints.all.count && !capture->is_resting; i++) {
		const struct tracepoint *tracepoint = &capture->tracepoints.all.items[i];
		bool takes_stack = programs->takes_stacks && tracepoint_takes_stack(tracepoint);
		struct error *err = tracepoint_attach(&capture->tracepoints, i,
						      takes_stack ? programs->tracepoint_stack_fd
						      : tracepoint->format.is_of_system_call
							      ? programs->system_call_fd
							      : programs->tracepoint_fd);
		if (err)
			err = error_wrap(err, "tracepoint %s", tracepoint->format.path);
		if (err && i < capture->required_count)
			return err;
		log_warn_of(err);
	}
	return NULL;
}

void device_capture_rest(struct device_capture *capture)
{
	capture->is_resting = true;
	monitor_rest(capture->monitor);
	int_vector link_fds = { 0 };
	tracepoints_give_up_links(&capture->tracepoints, &link_fds);
	links_close(&link_fds);
}

void device_capture_wake(struct device_capture *capture)
{
	capture->is_resting = false;
	registry_forget_sources(capture->registry);
	monitor_wake(capture->monitor);
	/* A module that was loaded again has other ids, and may have other fields. */
	tracepoints_deinit(&capture->tracepoints);
	capture->is_waking = true;
	log_warn_of(find_tracepoints(capture));
	log_warn_of(device_capture_attach(capture, capture->programs));
	capture->decoder.has_one_gpu = has_one_gpu(capture->options->sysfs);
	monitor_wait_for_devices(capture->monitor, WAKE_TIMEOUT_NS);
}

void device_capture_forget_ended(struct device_capture *capture)
{
	registry_forget_ended(capture->registry);
	if (capture->is_resting)
		jobs_abandon(&capture->decoder.jobs, clock_now_ns());
}

struct registry *device_capture_registry(struct device_capture *capture)
{
	return capture->registry;
}

struct monitor *device_capture_monitor(struct device_capture *capture)
{
	return capture->monitor;
}

struct visible_devices *device_capture_visible(struct device_capture *capture)
{
	return capture->visible;
}

struct decoder *device_capture_decoder(struct device_capture *capture)
{
	return &capture->decoder;
}

void device_capture_check_expected(struct device_capture *capture, bool is_last)
{
	if (capture->has_checked || capture->is_resting ||
	    (!is_last && !monitor_is_settled(capture->monitor)))
		return;
	capture->has_checked = true;
	uint64_t offered = monitor_offered(capture->monitor, NO_DEVICE);
	if (capture->options->expects_any_counter && !(offered & capture->selection.counters))
		log_warning("data source gpu.counters: no device here has reported any of its "
			    "counters");
	for (int counter = 0; counter < COUNTER_KINDS; counter++) {
		if (capture->options->expected_counters & ~offered & COUNTER_BIT(counter))
			log_warning("counter %u (%s): no device here has reported it",
				    counter_spec(counter)->id, counter_spec(counter)->name);
	}
	for (size_t i = 0; i < ARRAY_SIZE(polled); i++) {
		if (capture->is_only_polled[i] && !(offered & COUNTER_BIT(polled[i].counter)))
			log_warning("tracepoint %s: this kernel has none, and no device here can "
				    "be polled for it",
				    polled[i].path);
	}
}

bool device_capture_is_resting(const struct device_capture *capture)
{
	return capture->is_resting;
}
