/*
 * Maps a device's clock to the trace's, without any call that reads both.
 *
 * A command is queued after its call has begun, which bounds the offset between the clocks from
 * below. The map is the line that lies closest above the recent bounds. So it follows drift, is
 * early by no more than the quickest call took to reach the driver, and puts no command before its
 * call. A command has ended before its callback, which shows when the line has become too late.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { CLOCK_BOUNDS = 128 };

/* One moment on both clocks, or as near as is known. */
struct clock_pair {
	uint64_t device_ns, host_ns;
};

/* A zeroed one knows nothing. */
struct device_clock {
	struct clock_pair bounds[CLOCK_BOUNDS]; /* The tightest of each short stretch, in order. */
	size_t count;
	struct clock_pair anchor;
	double drift; /* What the host's clock gains in each of the device's nanoseconds. */
};

/* The device's time in `queued` came after its host time, and that in `ended` before. */
void device_clock_learn(struct device_clock *clock, struct clock_pair queued,
			struct clock_pair ended);
uint64_t device_clock_time(const struct device_clock *clock, uint64_t device_ns);
uint64_t device_clock_duration(const struct device_clock *clock, uint64_t device_duration_ns);
