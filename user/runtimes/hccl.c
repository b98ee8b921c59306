#include "runtimes/shapes.h"

const struct runtime hccl_runtime = { API_HCCL, "HCCL", 0, .results = RESULTS_HCCL };
