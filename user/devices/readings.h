/*
 * Where a back end puts what it has read. Each thread of a sampler has its own.
 *
 * NAN stands for a value that could not be read, and survives arithmetic.
 */
#pragma once

#include <math.h>

#include "base/vector.h"
#include "devices/sampler_protocol.h"
#include "event/counter.h"

struct readings;

struct readings *readings_create(unsigned int pace, uint64_t wanted_counters);
/* Sends what has been put, which also shows that the thread is alive. */
void readings_flush(struct readings *readings);
/* The same, if the last time was a while ago. */
void readings_flush_if_slow(struct readings *readings);
void readings_end_round(struct readings *readings);
/* Sends a report of no more than a text, which may be NULL. */
void readings_report(struct readings *readings, enum report_kind kind, const char *text);
/* gpuobs shows each text once. */
PRINTF_LIKE(2) void readings_warn(struct readings *readings, const char *format, ...);

/* Returns the number by which the other functions know the device. */
int readings_add_device(struct readings *readings, const struct device_identity *identity);
bool readings_want(const struct readings *readings, enum counter counter);
bool readings_want_any(const struct readings *readings, uint64_t counters);

void readings_put(struct readings *readings, int device, enum counter counter, double value);
/* For a mean over the time since then. With 0 there is none yet, which is no failure. */
void readings_put_since(struct readings *readings, int device, enum counter counter, double value,
			uint64_t since_ns);
/* In place of all its values. `state` completes "GPU 0 is ...". */
void readings_put_away(struct readings *readings, int device, const char *state);
void readings_put_xid(struct readings *readings, int device, uint64_t xid);

/* Turns a running total into its growth per second. A zeroed one has seen none yet. */
struct rate {
	double total;
	uint64_t time_ns;
};
/* NAN the first time, and after the total was unknown or has stepped back. */
double rate_update(struct rate *rate, double total, uint64_t *since_ns_out);
void readings_put_rate(struct readings *readings, int device, enum counter counter,
		       struct rate *rate, double total);

/* Two clocks that are read one after the other can put a share just outside its range. */
static inline double clamp_percent(double percent)
{
	return percent > 100 ? 100 : percent < 0 ? 0 : percent;
}

struct process_value {
	int pid;
	double value;
	const char *engine; /* Or NULL. */
	uint64_t since_ns;  /* For a mean; otherwise 0. */
};
/* Of several values for one process and engine in one list, the first counts. */
void readings_put_process(struct readings *readings, int device, enum counter counter,
			  struct process_value value);
/* Ends the list. If it is complete, the processes that have left it get a last value of 0. */
void readings_end_processes(struct readings *readings, int device, enum counter counter,
			    bool is_complete);

/* The targets are shared by all threads. */
void readings_set_targets(const int *pids, size_t count);
void readings_copy_targets(int_vector *pids);
