/*
 * Each vendor's rules for numbering the devices that a process may use. They assume that its
 * runtime has started, and leave unknown whatever has more than one answer.
 */
#pragma once

#include "devices/sight.h"
#include "devices/visible.h"

struct known_device {
	int number;
	const struct device_identity *identity;
};

/* For CUDA and Ascend, all that the vendor's own back end has listed, or none. */
struct known_devices {
	VECTOR(struct known_device) all;
	bool has_all_partitions;
};

struct numbering {
	struct device_view view;
	bool is_too_early; /* The driver has opened no device yet. */
	/* It rests on a variable that was set at run time, perhaps after the runtime had read it.
	 */
	bool needs_proof;
};

/* Each fills in what it can of a numbering that starts unknown. */
void ordinals_of_cuda(const struct sight *sight, const struct known_devices *known,
		      struct numbering *numbering);
void ordinals_of_hip(const struct sight *sight, const struct known_devices *known,
		     struct numbering *numbering);
void ordinals_of_ascend(const struct sight *sight, const struct known_devices *known,
			struct numbering *numbering);
void ordinals_of_level_zero(const struct sight *sight, const struct known_devices *known,
			    struct numbering *numbering);

/* What they share. */

struct device_view view_unknown(void);
/* `device` may be NO_DEVICE. */
struct device_view view_of_one(int device);
/* The whole GPU at that address, or NO_DEVICE. */
int known_device_at(const struct known_devices *known, struct pci_address address);

/* The texts between a variable's commas. Beyond MAX_ORDINALS, there is room for only one. */
struct entries {
	size_t count;
	const char *items[MAX_ORDINALS + 1];
	char text[MAX_VARIABLE_BYTES];
};
/* NULL and "" have none. A comma at the end adds none. */
void entries_split(const char *value, struct entries *entries);
/* The number that an entry of nothing but digits spells, or -1. */
int entry_digits(const char *entry);
