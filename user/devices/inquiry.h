/* Takes a sight on a thread of its own, which is left behind if the process is wedged. */
#pragma once

#include "devices/sight.h"

struct inquiry;

/* It keeps copies of its arguments. Returns NULL if too many are under way already. */
struct inquiry *inquiry_create(int pid, const struct address_space *space, enum api api,
			       const char *sysfs);
/* Accepts NULL, and one that is under way. */
void inquiry_destroy(struct inquiry *inquiry);

/* Returns NULL if it is not done within that time. */
const struct sight *inquiry_wait(struct inquiry *inquiry, uint64_t timeout_ns);
