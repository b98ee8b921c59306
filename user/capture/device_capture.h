/* The part of a recording that is about devices: their counters, and the kernel's tracepoints. */
#pragma once

#include "capture/programs.h"
#include "devices/monitor.h"
#include "devices/visible.h"
#include "tracepoints/decoder.h"

#define DEFAULT_COUNTER_PERIOD_MS 100

struct device_options {
	const char *sysfs;
	uint64_t period_ns;
	struct counter_selection selection;
	uint64_t expected_counters; /* Each that no device has gets a warning. */
	bool expects_any_counter, forbids_polling;
	bool has_default_tracepoints;
	bool starts_resting; /* It holds nothing until device_capture_wake. */
	/* One that the kernel lacks is an error if it is required, and else a warning. */
	text_vector required_tracepoints, optional_tracepoints;
};

struct device_capture;

struct device_capture_options {
	const struct device_options *devices; /* It must outlive the capture. */
	bool all_processes;
	struct registry_options events;
};

/* Starts the samplers, and finds the tracepoints. It makes no thread. */
struct error *device_capture_create(const struct device_capture_options *options,
				    struct device_capture **capture_out);
/* Gives its links to `link_fds`. */
void device_capture_destroy(struct device_capture *capture, int_vector *link_fds);

/* Says which programs have to be loaded. */
void device_capture_add_needs(const struct device_capture *capture,
			      struct program_options *options);
struct error *device_capture_attach(struct device_capture *capture,
				    const struct programs *programs);

/*
 * Lets go of the samplers and the tracepoints, and with them of the driver. Drain the ring before
 * the next wake, which gives the tracepoints other indices.
 */
void device_capture_rest(struct device_capture *capture);
/* Takes whatever there is now. Known devices keep their numbers, and problems are warnings. */
void device_capture_wake(struct device_capture *capture);
bool device_capture_is_resting(const struct device_capture *capture);
/* Bounds the memory of a long recording. Call it now and then. */
void device_capture_forget_ended(struct device_capture *capture);

struct registry *device_capture_registry(struct device_capture *capture);
struct monitor *device_capture_monitor(struct device_capture *capture);
struct visible_devices *device_capture_visible(struct device_capture *capture);
struct decoder *device_capture_decoder(struct device_capture *capture);
/* Warns, once, of what was asked for and is not there. Unless `is_last`, only when that is sure. */
void device_capture_check_expected(struct device_capture *capture, bool is_last);
