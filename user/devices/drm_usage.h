/* Parses what a DRM driver says of one open file in /proc/PID/fdinfo. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "devices/sampler_protocol.h"

enum { MAX_ENGINES = 16 };

/* What is not given is NAN. */
struct drm_usage {
	double client_id;
	struct pci_address address;
	double device_bytes, host_bytes; /* Resident. */
	bool has_counters_elsewhere; /* Its driver has a back end that knows the memory in use. */
	size_t engine_count;
	struct drm_engine {
		char name[ENGINE_NAME_BYTES];
		double busy_ns, cycles, total_cycles, max_hz, capacity;
	} engines[MAX_ENGINES];
};

/* Changes the text. Returns false if it is not a DRM client's. */
bool drm_usage_parse(char *text, struct drm_usage *usage_out);
/* Totals may step back for a while, and then keep their earlier values. */
void drm_engine_catch_up(struct drm_engine *now, const struct drm_engine *before);
/* From 0 to 1; or NAN. */
double drm_engine_busy_share(const struct drm_engine *now, const struct drm_engine *before,
			     double seconds);
