#include "runtimes/shapes.h"

const struct runtime ascend_runtime = { API_ASCEND, "AscendCL", 0, .results = RESULTS_ASCEND };

const struct runtime ascend_driver = { API_ASCEND, "Ascend runtime", 1, .results = RESULTS_ASCEND };
