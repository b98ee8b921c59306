/* Reads the devices' state once, in sampler processes, so that a hung driver holds up nothing. */
#pragma once

#include "stuck/snapshot.h"

struct device_look;

/* The samplers open their drivers meanwhile. */
struct device_look *device_look_begin(const char *sysfs);
/* Adds to the snapshot what has come by the deadline, and destroys the look. */
void device_look_finish(struct device_look *look, struct stuck_snapshot *snapshot,
			uint64_t deadline_ns);
