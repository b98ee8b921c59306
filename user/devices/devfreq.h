#pragma once

#include <stdbool.h>

/* devfreq also scales buses and memory. `name` is a folder in class/devfreq. */
bool devfreq_is_gpu(const char *sysfs, const char *name);
