#pragma once

#include <stdint.h>

/*
 * From now on, this process can use the descriptors that it has or is sent, and that much more
 * memory. It cannot open a file, and it ends with its parent.
 */
void sandbox_enter(uint64_t memory_bytes);
