/* Which of the recording's devices a program's ordinals mean. The event thread calls this. */
#pragma once

#include "process/address_space.h"
#include "runtimes/row.h"

enum { MAX_ORDINALS = 64 };

struct device_view {
	bool may_change;	   /* More may be known later, so ask again after a while. */
	int count;		   /* Of the process's ordinals; 0 if unknown. */
	int devices[MAX_ORDINALS]; /* NO_DEVICE where unknown. */
};

struct monitor;
struct registry;
struct visible_devices;

/* The arguments must outlive it. */
struct visible_devices *visible_devices_create(const struct registry *registry,
					       const struct monitor *monitor, const char *sysfs);
void visible_devices_destroy(struct visible_devices *visible);

/*
 * `api` is API_CUDA, API_HIP, API_ASCEND or API_LEVEL_ZERO, and a call of it has succeeded in that
 * process. Only the first question waits, and for a moment at most.
 */
void visible_devices_find(struct visible_devices *visible, int pid,
			  const struct address_space *space, enum api api,
			  struct device_view *view_out);
