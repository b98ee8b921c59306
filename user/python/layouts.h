/* Where each version of CPython keeps what a stack needs. */
#pragma once

#include <stdbool.h>

#include "bpf/stacks.h"
#include "process/module.h"

enum { OLDEST_PYTHON = 9, NEWEST_PYTHON = 14 };

/* `version` is as in PY_VERSION_HEX. Returns false for one that is unknown. */
bool python_layout_find(const struct module *module, uint64_t runtime_elf_address, uint32_t version,
			struct python_layout *layout_out);
