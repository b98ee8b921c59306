/*
 * Level Zero's calls name no ordinal, so all that helps is to know that there is one GPU.
 *
 * What an index of ZE_AFFINITY_MASK means depends on the driver's release and on tiles. But the
 * driver closes the files of the GPUs that the mask leaves out.
 */
#include "devices/ordinals.h"

void ordinals_of_level_zero(const struct sight *sight, const struct known_devices *known,
			    struct numbering *numbering)
{
	/* The loader serves NPUs too, and the mask is not theirs. */
	if (sight->has_open_npu)
		return;
	struct entries entries;
	entries_split(sight_value(sight, ZE_AFFINITY_MASK), &entries);
	if (sight->open_intel_gpus.count == 1)
		numbering->view =
			view_of_one(known_device_at(known, *sight->open_intel_gpus.items));
	else if (entries.count == 1 && *entries.items[0] >= '0' && *entries.items[0] <= '9')
		numbering->view = view_of_one(NO_DEVICE);
}
