/* What gpuobs and a sampler say to each other, a message at a time over a packet socket. */
#pragma once

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "devices/identity.h"

#define SAMPLER_COMMAND "counter-sampler"

enum { SAMPLER_FD = 3, MAX_SAMPLER_TARGETS = 16384, MAX_READINGS = 256, ENGINE_NAME_BYTES = 24 };

/* The first message. */
struct sampler_setup {
	uint64_t period_ns;
	uint64_t counters;
	int all_processes;
	char sysfs[PATH_MAX];
};

/* Every later one. Sampling begins with the first. It ends after the pids in use. */
struct sampler_targets {
	uint32_t count;
	int pids[MAX_SAMPLER_TARGETS];
};

/* In place of a counter: the device has no values now, and `engine` says why. */
enum { READING_AWAY = UINT16_MAX };

/* With a process's counter and pid 0, it ends the list of processes, with NAN if that failed. */
struct reading {
	uint64_t time_ns;
	double value; /* NAN if it could not be read. */
	int pid;
	uint16_t device; /* In the order of the sampler's REPORT_DEVICEs. */
	uint16_t counter;
	char engine[ENGINE_NAME_BYTES];
};

enum report_kind {
	REPORT_DEVICE, /* identity */
	REPORT_OPENED,
	REPORT_ABSENT,
	REPORT_FAILED,	  /* text */
	REPORT_WARNING,	  /* text */
	REPORT_XID,	  /* A reading with the number as its value. */
	REPORT_READINGS,  /* readings */
	REPORT_ROUND_END, /* readings */
};

/* It ends after the part in use. */
struct report {
	uint32_t kind, pace;
	uint64_t sent_ns;
	union {
		struct device_identity identity;
		char text[512];
		struct reading readings[MAX_READINGS];
	};
};
enum { REPORT_HEAD_BYTES = offsetof(struct report, readings) };
