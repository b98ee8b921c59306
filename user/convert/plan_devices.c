/* Gives each device one number, however many pieces have it. */
#include <strings.h>

#include "convert/plan.h"

/* The piece that has brought a device, and its number there. */
struct claim {
	const struct piece *piece;
	int own;
};

static bool is_same_text(const char *a, const char *b)
{
	return *a && !strcasecmp(a, b);
}

static bool is_identified(const struct surveyed_device *device)
{
	return device && (*device->uuid || *device->pci_address);
}

static bool is_same_device(const struct piece *piece, int own, struct claim claim)
{
	const struct survey *survey = &piece->survey, *other = &claim.piece->survey;
	const struct surveyed_device *a = survey->devices[own], *b = other->devices[claim.own];
	if (claim.piece->machine != piece->machine)
		return false;
	/* The instances of one MIG device have one address. */
	if (is_identified(a) && is_identified(b))
		return *a->uuid && *b->uuid ? is_same_text(a->uuid, b->uuid)
					    : is_same_text(a->pci_address, b->pci_address);
	if (own != claim.own || survey->is_foreign != other->is_foreign ||
	    strcmp(a ? a->name : "", b ? b->name : "") != 0)
		return false;
	/* A program's own numbers hold only in its process. */
	bool is_one_process = false;
	hashmap_for_each(entry, &survey->processes)
		is_one_process |= hashmap_get(&other->processes, entry->key) &&
				  piece->part.id_shift == claim.piece->part.id_shift;
	return is_one_process || !survey->is_foreign;
}

static size_t count_used(const struct survey *survey)
{
	size_t count = 0;
	for (int device = 0; device < MAX_DEVICES; device++)
		count += survey->used.has_device[device];
	return count;
}

/* The only device of a recording, if it has that one's name. */
static int namesake_of(const struct survey *survey, const struct surveyed_device *wanted)
{
	int found = NO_DEVICE;
	for (int device = 0; wanted && device < MAX_DEVICES; device++) {
		if (!survey->devices[device] ||
		    !is_same_text(wanted->name, survey->devices[device]->name))
			continue;
		if (found != NO_DEVICE)
			return NO_DEVICE;
		found = device;
	}
	return found;
}

/* By what gpuobs has seen the process do: its number for the device, or NO_DEVICE. */
static int device_in_partner(const struct piece *piece, int ordinal)
{
	const struct survey *survey = &piece->survey, *partner = &piece->partner->survey;
	hashmap_for_each(entry, &survey->processes) {
		const struct surveyed_process *process =
			hashmap_get(&partner->processes, entry->key);
		uint64_t after = process ? hashmap_get_number(&process->device_after, ordinal) : 0;
		if (after)
			return (int)after - 1;
		if (process && process->devices.count == 1 && !process->device_after.count &&
		    count_used(survey) == 1)
			return process->devices.items[0];
	}
	return count_used(survey) == 1 ? namesake_of(partner, survey->devices[ordinal]) : NO_DEVICE;
}

static bool has_number(const struct piece *piece, int number)
{
	for (int own = 0; own < MAX_DEVICES; own++) {
		if (piece->part.device_after[own] == number + 1)
			return true;
	}
	return false;
}

static int find_known(const struct claim claims[MAX_DEVICES], const struct piece *piece, int own)
{
	for (int number = 0; number < MAX_DEVICES; number++) {
		if (claims[number].piece && is_same_device(piece, own, claims[number]) &&
		    !has_number(piece, number))
			return number;
	}
	int seen = piece->partner ? device_in_partner(piece, own) : NO_DEVICE;
	int number = seen == NO_DEVICE ? NO_DEVICE : piece->partner->part.device_after[seen] - 1;
	return number == NO_DEVICE || has_number(piece, number) ? NO_DEVICE : number;
}

static int find_free(const struct claim claims[MAX_DEVICES], int wanted)
{
	for (int number = 0; claims[wanted].piece && number < MAX_DEVICES; number++) {
		if (!claims[number].piece)
			return number;
	}
	return claims[wanted].piece ? NO_DEVICE : wanted;
}

/* The PyTorch profiler lists all the devices that its process could have used. */
static bool needs_number(const struct survey *survey, int own)
{
	return survey->used.has_device[own] || (survey->devices[own] && !survey->is_foreign);
}

struct error *plan_devices(struct plan *plan)
{
	struct claim claims[MAX_DEVICES] = { 0 };
	vector_for_each(each, &plan->pieces) {
		struct piece *piece = *each;
		for (int own = 0; own < MAX_DEVICES; own++) {
			if (!needs_number(&piece->survey, own))
				continue;
			int number = find_known(claims, piece, own);
			if (number == NO_DEVICE && (number = find_free(claims, own)) == NO_DEVICE)
				return error_create("the inputs have over %d devices; merge fewer",
						    MAX_DEVICES);
			if (!claims[number].piece)
				claims[number] = (struct claim){ piece, own };
			piece->describes[own] = claims[number].piece == piece;
			piece->part.device_after[own] = number + 1;
		}
	}
	return NULL;
}
