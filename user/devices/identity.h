/* What a back end knows of a device, and how two back ends' devices are found to be one. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Texts that are unknown are empty. It crosses from a sampler as it is. */
struct device_identity {
	char key[96]; /* Tells it from the back end's other devices, also after a restart. */
	char name[96], vendor[16], uuid[96];
	char bus_id[64]; /* A PCI address as pci_address spells it, or a platform device's name. */
	int card_plus_one; /* Its /dev/dri/cardN; 0 if unknown. */
	int is_partition;  /* It has the bus id of the device that it is a part of. */
	int has_partitions;
	int minor_plus_one;	 /* Of its /dev/nvidiaN or /dev/davinciN; 0 if unknown. */
	int logical_id_plus_one; /* Ascend's; 0 if unknown. */
};

#define IDENTITY_SET(field, ...) ((void)snprintf(field, sizeof(field), __VA_ARGS__))

/* As "0000:3b:00.0". The text may lack the function. The result is "" if it is no address. */
struct pci_address {
	char text[20];
};
struct pci_address pci_address(const char *text);

/* The vendor with that PCI id, or "". */
const char *pci_vendor_name(unsigned int id);

/* Makes every text end, and be UTF-8. */
void identity_sanitize(struct device_identity *identity);
bool identity_matches(const struct device_identity *a, const struct device_identity *b);
/* Fills what `identity` lacks, and returns whether there was anything. */
bool identity_complete(struct device_identity *identity, const struct device_identity *other);
