/* What BPF and user space both know of x86-64. The Makefile picks the CPU's folder. */
#pragma once

#ifdef __bpf__
#include <vmlinux.h>
#else
#include <linux/types.h>
#include <stdbool.h>
#endif

enum {
	REGISTER_WORDS = 6,
	/* A call pushes its return address. */
	HAS_LINK_REGISTER = false,
	RETURN_ADDRESS_BYTES = 8,
	/* The saved frame pointer lies just below the return address, at the top of its frame. */
	GUESS_FINDS_CFA = true,
	STORES_KEEP_ORDER = true,
	/* Of the addresses that a process gets unless it asks for higher ones. */
	POINTER_BITS = 47,
	COPIED_REGISTERS = 6, /* rbp, rbx, r12 to r15 */
};

/*
 * How to get from a frame to its caller's. The offsets are whole words, and that from the stack
 * pointer is above zero.
 */
union frame_rule {
	struct {
		__u8 kind;
		__u8 runs_python;
		__s16 bp_offset;
		__s32 cfa_offset;
	};
	__u64 word;
};

#define RULE_CFA_OFFSET(rule) ((rule).cfa_offset)
#define RULE_BP_OFFSET(rule) ((rule).bp_offset)

/* In a loop, clang makes twice the code from the fields. These take the word apart by shifts. */

static inline __s64 rule_cfa_offset(__u64 rule)
{
	return (__s64)rule >> 32;
}

/* The bytes between the return address and the CFA. */
static inline __u64 rule_gap(__u64 rule)
{
	(void)rule;
	return 0;
}

static inline bool rule_saves_bp(__u64 rule)
{
	return rule & 0xffff0000;
}

/* From the end of the return address to the caller's bp; 0 if that is unchanged. */
static inline __s64 rule_bp_offset(__u64 rule)
{
	return (__s64)(rule << 32) >> 48;
}
