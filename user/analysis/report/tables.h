/* Orders a profile's figures into the rows that the text and the JSON both show. */
#pragma once

#include "analysis/report/report.h"

/* A function or a kernel. */
struct line {
	const char *name, *full_name; /* NULL for the kernels without a name. */
	const char *operation;	      /* Of a collective; or NULL. */
	enum category category;
	uint64_t count, replayed_runs, bytes, sized;
	uint64_t host_ns, device_ns;
	durations_vector host, device;
};

typedef VECTOR(struct line) line_vector;

enum grouping { BY_FUNCTION, BY_KERNEL };

/* Adds to the lines of the same name. */
void lines_add(line_vector *lines, enum grouping grouping, const struct profiled_process *process);
/* By device time, then by host time. */
void lines_sort(line_vector *lines);
void lines_deinit(line_vector *lines);
uint64_t line_key(const struct line *line);

/* One amount at one site. */
struct share {
	const struct site *site;
	int cause;
	uint64_t amount;
};

typedef VECTOR(struct share) share_vector;

enum share_kind {
	SHARES_OF_CALL_TIME,
	SHARES_OF_FAILURES,
	SHARES_OF_UNFREED,
	SHARES_OF_SAMPLES,
	SHARES_OF_OFF_CPU, /* By enum off_cpu_reason. */
	SHARES_OF_IDLE,	   /* By enum idle_cause. */
};

/* The largest first. Deinit the result. */
share_vector shares_of(const struct profiled_process *process, enum share_kind kind);
/* As JSON spells it. */
const char *idle_cause_name(enum idle_cause cause);

/* NAN if unknown. From the energy counter, else from the power. */
double device_energy_joules(const struct profile *profile, int device);
/* Whether it has anything to show. */
bool process_is_worth_showing(const struct profiled_process *process);
/* The threads' time outside any call. */
uint64_t process_rest_ns(const struct profiled_process *process);
