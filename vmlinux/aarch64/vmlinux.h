/* The kernel types that only arm64 has. */
#pragma once

/* Its start is part of the user ABI, so it needs no relocation. */
struct pt_regs {
	unsigned long regs[31], sp, pc, pstate;
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct pt_regs___private {
	int syscallno;
};

struct thread_struct {
	struct {
		unsigned long tp_value;
	} uw;
};

#pragma clang attribute pop

#include "../common.h"
