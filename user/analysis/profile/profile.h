/*
 * A sink that adds one recording up for `report` and for the findings, in bounded memory. Give it
 * every event, call profile_finish(), and then read its fields. For one thread.
 */
#pragma once

#include "analysis/device_means.h"
#include "analysis/profile/process.h"

struct profile_options {
	const struct own_code *own; /* Lent. */
	int64_t *duration_room;	    /* See durations_add. Lent. */
};

struct profiled_device {
	/* From device times. */
	uint64_t work_count, busy_ns;
	struct interval work_span; /* From the first start to the last end. */
	uint64_t last_start_ns;
	uint64_t unobserved_ns; /* Without work, where device times were missing. */
	bool has_late_work;	/* Which came too late to count in full. */
	/* From counters: the time with work under a throttle, and the part with a known clock. */
	double throttled_ns, clocked_ns, throttled_mhz_ns;
	uint64_t counted_until_ns;
};

struct xid_error {
	int device;
	uint64_t xid, count, time_ns; /* The first one's time. */
	/* Of the last launch before it; or NULL. */
	const struct profiled_process *process;
	const struct site *site;
	uint64_t launch_ns;
};

struct gap_reason {
	enum gap_subject subject;
	char *reason;
	uint64_t count, total_ns;
};

enum { GAP_SUBJECTS = GAP_OF_THREAD_STATES + 1 };

struct profile {
	char *host; /* NULL if unknown. */
	uint64_t epoch_ns;
	struct interval span;
	bool follows_off_cpu, times_devices;

	VECTOR(struct profiled_process *) processes; /* At the end, the busiest first. */
	struct device_means means;
	struct profiled_device *devices[MAX_DEVICES];
	VECTOR(struct xid_error) xids;

	struct losses losses;
	uint64_t unobserved_ns[GAP_SUBJECTS];
	VECTOR(struct gap_reason) gap_reasons; /* At the end, the longest first. */
	bool has_merged_rows;

	struct place_table places;
	struct profiling *state;
};

struct profile *profile_create(const struct profile_options *options);
/* Accepts NULL. */
void profile_destroy(struct profile *profile);

void profile_add(struct profile *profile, const struct event *event);
/* One for the time from `start_ns` on, which knows the processes and devices that are left. */
struct profile *profile_create_next(const struct profile *profile, uint64_t start_ns);
/* Add no event afterwards. */
void profile_finish(struct profile *profile, uint64_t end_ns);

/* Equal for one process in several traces of its host. `process` may be NULL. */
uint64_t profile_process_key(const struct profile *profile, const struct profiled_process *process);
/* False if allocations or frees may have been missed. */
bool profile_knows_memory(const struct profile *profile, const struct profiled_process *process);
/* The share of its time with work, by device times; NAN without them. */
double profiled_device_busy_share(const struct profiled_device *device);
/* NULL unless the counter had a value. */
const struct counter_mean *profile_counter(const struct profile *profile, int device,
					   enum counter counter);
