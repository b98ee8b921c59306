/*
 * A source of counters. It runs in a process of its own, a sampler, so it may block, and a vendor's
 * library may hang or crash in it. It frees nothing: the process is killed.
 */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "devices/readings.h"

enum { MAX_PACES = 6 };

struct backend_options {
	const char *sysfs;
	bool all_processes; /* Every process on the machine is a target. */
};

/* Each runs on a thread of its own, so that a slow one holds up no other. */
struct pace {
	void (*sample)(void *state, struct readings *readings);
	uint64_t min_period_ns;
	uint64_t counters;    /* It runs if one of these is wanted; with none, always. */
	bool is_continuous;   /* It waits for events itself. */
	uint64_t patience_ns; /* How long it may be silent within a round; 0 for the usual. */
};

struct backend {
	const char *name;
	/* Under sysfs. Where it matches nothing, no sampler is started. May be NULL. */
	const char *glob;
	bool gives_host_pids;
	/* An error with the code ENODEV says that the machine has no such device. */
	struct error *(*open)(const struct backend_options *options, struct readings *readings,
			      void **state_out);
	struct pace paces[MAX_PACES];
	const struct backend *fallback; /* Takes over if this one does not open. */
};

extern const struct backend nvml_backend, amdgpu_backend, kfd_backend, intel_backend, dcmi_backend,
	npu_smi_backend, devfreq_backend, fdinfo_backend;

/* Where two give the same value, the earlier one counts. Fallbacks are not among them. */
enum { BACKEND_COUNT = 7 };
extern const struct backend *const backends[BACKEND_COUNT];

const struct backend *backend_named(const char *name);
ERROR_RESULT struct error *backend_absent(void);
/* How long a round of the pace takes from start to start. */
uint64_t pace_period_ns(const struct pace *pace, uint64_t wanted_period_ns);
bool pace_is_wanted(const struct pace *pace, uint64_t counters);
