#include "timing/device_clock.h"

#include <math.h>
#include <stdbool.h>
#include <string.h>

#include "base/clock.h"

#define STRETCH_NS (50 * NS_PER_MS)
/* With few bounds close together, one slow call would pass for drift. */
#define LEAST_SPAN_NS (2.0 * NS_PER_S)
/* Twice what NTP may slew the host's clock by. */
#define MAX_DRIFT 1e-3
/* For a target that sends nonsense. */
#define MAX_HEIGHT_NS 1e18

enum { LEAST_BOUNDS = 8, TOLERANCE_NS = 5000 };

/* Relative to an origin, so that doubles keep every nanosecond. */
struct point {
	double time, offset;
};

static int64_t offset_above(struct clock_pair pair, struct clock_pair origin)
{
	return (int64_t)((pair.host_ns - pair.device_ns) - (origin.host_ns - origin.device_ns));
}

static double slope_between(struct point a, struct point b)
{
	return (b.offset - a.offset) / (b.time - a.time);
}

/* Of the upper hull's edge at the points' mean time, which makes their distances least. */
static double closest_slope(const struct point *points, size_t count)
{
	struct point hull[CLOCK_BOUNDS];
	size_t size = 0;
	double mean_time = 0;
	for (size_t i = 0; i < count; i++) {
		while (size >= 2 && slope_between(hull[size - 2], hull[size - 1]) <=
					    slope_between(hull[size - 1], points[i]))
			size--;
		hull[size++] = points[i];
		mean_time += points[i].time / (double)count;
	}
	for (size_t i = 1; i < size; i++) {
		if (hull[i].time >= mean_time)
			return slope_between(hull[i - 1], hull[i]);
	}
	return 0;
}

static struct point point_of(struct clock_pair pair, struct clock_pair origin)
{
	return (struct point){ (double)(int64_t)(pair.device_ns - origin.device_ns),
			       (double)offset_above(pair, origin) };
}

/* The line also passes below `ended`, if any drift that is possible allows that. */
static void fit(struct device_clock *clock, struct clock_pair ended)
{
	struct clock_pair origin = clock->bounds[clock->count - 1];
	struct point points[CLOCK_BOUNDS] = { 0 }, ceiling = point_of(ended, origin);
	for (size_t i = 0; i < clock->count; i++)
		points[i] = point_of(clock->bounds[i], origin);
	double slope = clock->count >= LEAST_BOUNDS || -points[0].time >= LEAST_SPAN_NS
			       ? closest_slope(points, clock->count)
			       : 0;
	for (size_t i = 0; i < clock->count && points[i].time < ceiling.time; i++)
		slope = fmin(slope, slope_between(points[i], ceiling));
	clock->drift = isfinite(slope) ? fmin(fmax(slope, -MAX_DRIFT), MAX_DRIFT) : 0;
	double height = 0;
	for (size_t i = 0; i < clock->count; i++)
		height = fmax(height, points[i].offset - clock->drift * points[i].time);
	clock->anchor = origin;
	clock->anchor.host_ns += (uint64_t)ceil(fmin(height, MAX_HEIGHT_NS));
}

static void forget_oldest(struct device_clock *clock, size_t count)
{
	clock->count -= count;
	memmove(clock->bounds, clock->bounds + count, clock->count * sizeof(*clock->bounds));
}

/* Commands end out of order, so it may belong to an earlier stretch. Returns whether it is kept. */
static bool add_bound(struct device_clock *clock, struct clock_pair bound)
{
	uint64_t stretch = bound.device_ns / STRETCH_NS;
	size_t at = clock->count;
	while (at && clock->bounds[at - 1].device_ns / STRETCH_NS > stretch)
		at--;
	if (at && clock->bounds[at - 1].device_ns / STRETCH_NS == stretch) {
		if (offset_above(bound, clock->bounds[at - 1]) <= 0)
			return false;
		clock->bounds[at - 1] = bound;
		return true;
	}
	if (at < clock->count)
		return false;
	if (clock->count == CLOCK_BOUNDS)
		forget_oldest(clock, 1);
	clock->bounds[clock->count++] = bound;
	return true;
}

static int64_t lateness(const struct device_clock *clock, struct clock_pair pair)
{
	return (int64_t)(device_clock_time(clock, pair.device_ns) - pair.host_ns);
}

void device_clock_learn(struct device_clock *clock, struct clock_pair queued,
			struct clock_pair ended)
{
	if (add_bound(clock, queued) || lateness(clock, ended) > 0)
		fit(clock, ended);
	/* One of the clocks has jumped, or changed its pace. */
	while (clock->count > 1 && lateness(clock, ended) > TOLERANCE_NS) {
		forget_oldest(clock, clock->count / 2);
		fit(clock, ended);
	}
	if (lateness(clock, ended) > TOLERANCE_NS ||
	    lateness(clock, queued) < -(int64_t)STRETCH_NS) {
		clock->bounds[0] = queued;
		clock->count = 1;
		fit(clock, ended);
	}
}

uint64_t device_clock_time(const struct device_clock *clock, uint64_t device_ns)
{
	uint64_t since_ns = device_ns - clock->anchor.device_ns;
	return clock->anchor.host_ns + since_ns +
	       (uint64_t)llround((double)(int64_t)since_ns * clock->drift);
}

uint64_t device_clock_duration(const struct device_clock *clock, uint64_t device_duration_ns)
{
	return device_duration_ns + (uint64_t)llround((double)device_duration_ns * clock->drift);
}
