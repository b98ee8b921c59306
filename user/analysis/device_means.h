/* The mean over time, the least and the most of each device's counters. */
#pragma once

#include "event/event.h"

struct counter_mean {
	bool holds; /* Whether `value` is known to hold from `since_ns` on. */
	double value;
	uint64_t since_ns;
	/* Of this period. */
	bool is_known;
	double lowest, highest, integral;
	uint64_t covered_ns;
};

struct device_mean {
	char *name, *vendor, *uuid, *pci_address; /* NULL if unknown. */
	struct counter_mean counters[DEVICE_COUNTER_KINDS];
};

/* A zeroed one is empty. */
struct device_means {
	struct device_mean *devices[MAX_DEVICES];
};

void device_means_deinit(struct device_means *means);
/* Takes the events about devices, their counters and the gaps in those, and EVENT_END. */
void device_means_add(struct device_means *means, const struct event *event);
bool device_means_show_work(const struct device_means *means);
void device_means_close(struct device_means *means, uint64_t end_ns);
void device_means_next(struct device_means *means);

/* Of one that is known. */
double counter_mean_value(const struct counter_mean *mean);
