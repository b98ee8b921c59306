/* See bpf/x86_64/system_call.bpf.h. */
#pragma once

#include <vmlinux.h>

static __always_inline int system_call_of(const struct pt_regs *regs)
{
	return ((const struct pt_regs___private *)regs)->syscallno;
}
