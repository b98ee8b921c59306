#pragma once

#include <vmlinux.h>

/* The number of the one that the thread is in. Negative after a fault or an interrupt. */
static __always_inline int system_call_of(const struct pt_regs *regs)
{
	return (int)regs->orig_ax;
}
