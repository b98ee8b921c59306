/* What alarms.bpf.c and user space agree on. */
#pragma once

#include "../calls.h"

#define MAX_DEVICE_HOLD_NS 2000000000ULL

/* No more than the cookie has room for. */
enum { ALARM_GENERATIONS = 1 << 14 };

/* In the place of a probe's number in the cookie. */
enum alarm_site {
	ALARM_DEVICE_USED,
	ALARM_DEVICE_DESTROYED,
};

struct device_key {
	__u32 pid;
	__u32 generation; /* Of the link. */
	__u64 table;
};

/* When a waiting thread last saw its process's memory lock free. The place is pid % this. */
enum { LOCK_SIGHTINGS = 256 };

struct lock_sighting {
	__u64 pid;
	__u64 time_ns;
};

struct device_alarm {
	struct device_key key;
	__u64 time_ns;
};
