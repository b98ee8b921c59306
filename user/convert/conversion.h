/* `gpuobs convert`, once its options are known. */
#pragma once

#include "convert/destination.h"
#include "convert/plan.h"

struct conversion {
	char *const *paths;
	size_t path_count;
	struct destination_options destination;
	bool has_range;
	struct time_range range;
};

struct error *conversion_run(const struct conversion *conversion);
