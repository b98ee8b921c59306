#include "devices/ordinals.h"

#include <limits.h>

struct device_view view_unknown(void)
{
	struct device_view view = { 0 };
	for (int ordinal = 0; ordinal < MAX_ORDINALS; ordinal++)
		view.devices[ordinal] = NO_DEVICE;
	return view;
}

struct device_view view_of_one(int device)
{
	struct device_view view = view_unknown();
	view.count = 1;
	view.devices[0] = device;
	return view;
}

int known_device_at(const struct known_devices *known, struct pci_address address)
{
	vector_for_each(device, &known->all) {
		if (*address.text && !device->identity->is_partition &&
		    !strcmp(device->identity->bus_id, address.text))
			return device->number;
	}
	return NO_DEVICE;
}

void entries_split(const char *value, struct entries *entries)
{
	snprintf(entries->text, sizeof(entries->text), "%s", value ? value : "");
	entries->count = 0;
	for (char *rest = entries->text; rest && *rest && entries->count <= MAX_ORDINALS;)
		entries->items[entries->count++] = strsep(&rest, ",");
}

int entry_digits(const char *entry)
{
	if (!*entry || entry[strspn(entry, "0123456789")])
		return -1;
	unsigned long number = strtoul(entry, NULL, 10);
	return number <= INT_MAX ? (int)number : -1;
}
