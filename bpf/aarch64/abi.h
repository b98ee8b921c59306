/* What BPF and user space both know of arm64. bpf/x86_64/abi.h explains the names. */
#pragma once

#ifdef __bpf__
#include <vmlinux.h>
#else
#include <linux/types.h>
#include <stdbool.h>
#endif

enum {
	REGISTER_WORDS = 8,
	HAS_LINK_REGISTER = true,
	RETURN_ADDRESS_BYTES = 0,
	/* The record of x29 and x30 may be anywhere in its frame. GCC puts it at the bottom. */
	GUESS_FINDS_CFA = false,
	STORES_KEEP_ORDER = false,
	POINTER_BITS = 48,
	COPIED_REGISTERS = 12, /* x19 to x30 */
};

enum { RULE_BP_BITS = 4, RULE_OFFSET_BITS = 22 };

/* All distances are in words. That from the stack pointer is zero only in a RULE_LEAF. */
union frame_rule {
	struct {
		__u8 kind;
		__u8 runs_python;
		__u64 bp_words : RULE_BP_BITS; /* 0 if x29 is unchanged. */
		__u64 gap_words : RULE_OFFSET_BITS;
		__u64 cfa_words : RULE_OFFSET_BITS;
	};
	__u64 word;
};
_Static_assert(sizeof(union frame_rule) == 8, "frame_rule is one word");

#define RULE_CFA_OFFSET(rule) rule_cfa_offset((rule).word)
#define RULE_BP_OFFSET(rule) rule_bp_offset((rule).word)

static inline __s64 rule_cfa_offset(__u64 rule)
{
	return (__s64)(rule >> (64 - RULE_OFFSET_BITS)) * 8;
}

static inline __u64 rule_gap(__u64 rule)
{
	return (rule << RULE_OFFSET_BITS >> (64 - RULE_OFFSET_BITS)) * 8;
}

static inline bool rule_saves_bp(__u64 rule)
{
	return rule >> 16 & ((1 << RULE_BP_BITS) - 1);
}

static inline __s64 rule_bp_offset(__u64 rule)
{
	return -(__s64)(rule >> 16 & ((1 << RULE_BP_BITS) - 1)) * 8;
}
