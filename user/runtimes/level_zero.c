#include "runtimes/shapes.h"

const struct runtime level_zero_runtime = { API_LEVEL_ZERO, "Level Zero", 0,
					    .results = RESULTS_LEVEL_ZERO };
