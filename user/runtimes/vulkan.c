#include "runtimes/shapes.h"

const struct runtime vulkan_runtime = { API_VULKAN, "Vulkan", 0, .results = RESULTS_VULKAN };
