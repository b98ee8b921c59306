/*
 * Ascend's driver numbers the chips whose files a container has, in the order of their physical
 * ids. ASCEND_RT_VISIBLE_DEVICES chooses among those.
 */
#include "devices/ordinals.h"

static int compare_minors(const void *left, const void *right)
{
	return COMPARE(*(const int *)left, *(const int *)right);
}

static const struct known_device *chip_with(const struct known_devices *known, int minor_number)
{
	vector_for_each(chip, &known->all) {
		if (chip->identity->minor_plus_one - 1 == minor_number)
			return chip;
	}
	return NULL;
}

/* The view without the variable. */
static struct device_view view_of_files(const struct sight *sight,
					const struct known_devices *known)
{
	size_t count = sight->minors.count;
	if (known->all.count == 1 && !known->all.items->identity->minor_plus_one && count <= 1 &&
	    !sight->has_own_dev)
		return view_of_one(known->all.items->number);
	struct device_view view = view_unknown();
	/* A scheduler hides chips through a device cgroup, and the driver keeps no file open. */
	if (!count || count > MAX_ORDINALS || (count > 1 && sight->is_batch_job))
		return view;
	int minors[MAX_ORDINALS], last_logical_id = 0;
	memcpy(minors, sight->minors.items, count * sizeof(*minors));
	qsort(minors, count, sizeof(*minors), compare_minors);
	for (; (size_t)view.count < count; view.count++) {
		const struct known_device *chip = chip_with(known, minors[view.count]);
		/* It may be a file without a chip, which would take no number. */
		if (!chip)
			return count == 1 ? view_of_one(NO_DEVICE) : view_unknown();
		/* Some 950s have an order of their own. */
		if (chip->identity->logical_id_plus_one <= last_logical_id)
			return view_unknown();
		last_logical_id = chip->identity->logical_id_plus_one;
		view.devices[view.count] = chip->number;
	}
	return view;
}

void ordinals_of_ascend(const struct sight *sight, const struct known_devices *known,
			struct numbering *numbering)
{
	const struct variable *list = &sight->variables[ASCEND_RT_VISIBLE_DEVICES];
	struct device_view all = view_of_files(sight, known), chosen = view_unknown();
	if (all.count == 1 || (sight->has_variables && !list->value)) {
		numbering->view = all;
		return;
	}
	struct entries entries;
	entries_split(list->value, &entries);
	for (int last_id = -1; (size_t)chosen.count < MIN(entries.count, MAX_ORDINALS);) {
		int id = entry_digits(entries.items[chosen.count]);
		if (id < 0 || (all.count && id >= all.count))
			break;
		/* The runtime refuses a list that does not ascend. */
		if (id <= last_id)
			return;
		last_id = id;
		chosen.devices[chosen.count++] = all.count ? all.devices[id] : NO_DEVICE;
	}
	if (all.count || chosen.count == 1)
		numbering->view = chosen;
	numbering->needs_proof = list->is_changed && chosen.count < all.count;
}
