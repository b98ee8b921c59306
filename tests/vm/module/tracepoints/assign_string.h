#pragma once

#include <linux/version.h>

#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 10, 0)
#define assign_string(field, source) __assign_str(field)
#else
#define assign_string(field, source) __assign_str(field, source)
#endif
