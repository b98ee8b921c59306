#include "devices/identity.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"

struct pci_address pci_address(const char *text)
{
	static const char separators[] = "::.";
	static const unsigned long limits[] = { 0xffffffff, 0xff, 0x1f, 7 };
	struct pci_address address = { "" };
	unsigned long parts[4] = { 0 };
	size_t count = 0;
	for (char *end;; text = end + 1) {
		parts[count] = strtoul(text, &end, 16);
		if (!isxdigit((unsigned char)*text) || parts[count] > limits[count] ||
		    (*end && *end != separators[count]))
			return address;
		count++;
		if (!*end)
			break;
	}
	if (count >= 3)
		IDENTITY_SET(address.text, "%04x:%02x:%02x.%x", (unsigned int)parts[0],
			     (unsigned char)parts[1], (unsigned char)parts[2],
			     (unsigned char)parts[3]);
	return address;
}

const char *pci_vendor_name(unsigned int id)
{
	static const struct {
		unsigned int id;
		const char *name;
	} vendors[] = {
		{ 0x10de, "NVIDIA" }, { 0x1002, "AMD" }, { 0x8086, "Intel" }, { 0x19e5, "Huawei" }
	};
	for (size_t i = 0; i < ARRAY_SIZE(vendors); i++) {
		if (vendors[i].id == id)
			return vendors[i].name;
	}
	return "";
}

void identity_sanitize(struct device_identity *identity)
{
	text_sanitize(identity->key, sizeof(identity->key));
	text_sanitize(identity->name, sizeof(identity->name));
	text_sanitize(identity->vendor, sizeof(identity->vendor));
	text_sanitize(identity->uuid, sizeof(identity->uuid));
	text_sanitize(identity->bus_id, sizeof(identity->bus_id));
}

bool identity_matches(const struct device_identity *a, const struct device_identity *b)
{
	if (*a->uuid && *b->uuid)
		return !strcmp(a->uuid, b->uuid);
	return *a->bus_id && !strcmp(a->bus_id, b->bus_id) && !a->is_partition && !b->is_partition;
}

static void complete_text(char *text, const char *other)
{
	if (!*text)
		memcpy(text, other, strlen(other) + 1);
}

bool identity_complete(struct device_identity *identity, const struct device_identity *other)
{
	struct device_identity before = *identity;
	complete_text(identity->name, other->name);
	complete_text(identity->vendor, other->vendor);
	complete_text(identity->uuid, other->uuid);
	complete_text(identity->bus_id, other->bus_id);
	if (!identity->card_plus_one)
		identity->card_plus_one = other->card_plus_one;
	if (!identity->minor_plus_one)
		identity->minor_plus_one = other->minor_plus_one;
	if (!identity->logical_id_plus_one)
		identity->logical_id_plus_one = other->logical_id_plus_one;
	identity->has_partitions |= other->has_partitions;
	return memcmp(&before, identity, sizeof(before)) != 0;
}
