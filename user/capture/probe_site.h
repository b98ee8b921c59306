/*
 * Where in a function its probe goes.
 *
 * The kernel emulates a few x86-64 instructions and single-steps the rest, at several times the
 * cost. So a probe slides forward to the first emulated instruction, provided that every call
 * reaches it exactly once, with the arguments and the stack as they were at the entry.
 */
#pragma once

#include "process/module.h"

struct site_choice {
	uint64_t function_address, function_size; /* In */
	uint64_t site_address;			  /* Out */
	bool is_emulated;			  /* Out */
};

void probe_site_choose_all(const struct module *module, struct site_choice *choices, size_t count);
