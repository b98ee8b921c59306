/*
 * Which calls a thread is inside, and whether a new one is only a lower layer of one of them.
 *
 * A return may never come (longjmp), or never be probed. So a call counts as open only while the
 * stack slot of its return address still holds what it held during the call.
 */
#pragma once

#include "arch.bpf.h"

enum {
	/* Further apart than this, two calls are on different stacks. */
	MAX_LAYER_DISTANCE_BYTES = 1 << 20,
};

struct open_call {
	__u64 sp; /* 0 for no call. */
	__u64 site;
	__u64 return_address;
	__u64 first_argument;
	__u64 layer_sp; /* Of the last lower layer that joined it, or 0. */
	__u64 layer_site;
	__u64 out_pointer;
	__u64 payload_pointer;
	__u32 payload_count;
	__u16 probe;
	__u8 category;
	__u8 layer;
	__u32 recorded; /* Its entry record reached the ring. */
	__u32 padding;
};

struct nesting {
	__u64 depth;
	/* The timed calls, outermost first, and at UNTIMED_DEPTH the latest untimed one. */
	struct open_call calls[MAX_OPEN_CALLS + 1];
};

static __always_inline struct open_call *timed_call(struct nesting *nesting, __u64 depth)
{
	return &nesting->calls[depth & (MAX_OPEN_CALLS - 1)];
}

/* Drops the timed calls that the thread has left without returning. */
static __always_inline void drop_abandoned_calls(struct nesting *nesting, __u64 sp)
{
	for (int i = 0; i < MAX_OPEN_CALLS && nesting->depth; i++) {
		const struct open_call *top = timed_call(nesting, nesting->depth - 1);
		if (top->sp >= sp && read_user_word(top->sp) == return_trampoline())
			break;
		nesting->depth--;
	}
}

static __always_inline bool is_inside_untimed(const struct open_call *outer,
					      const struct open_call *call)
{
	/*
	 * Its return address also survives a call that has returned, until the slot is used again.
	 * So ask for more: a lower layer, or the same function passed on with the same argument.
	 */
	bool passed_on = outer->probe == call->probe && outer->site != call->site &&
			 outer->first_argument == call->first_argument;
	return outer->sp >= call->sp && !outer->layer_sp &&
	       (outer->layer < call->layer || passed_on) &&
	       read_user_word(outer->sp) == outer->return_address;
}

/* Whether `call`, made inside `outer`, is the same operation on its way down. */
static __always_inline bool is_layer_of(const struct open_call *outer, const struct open_call *call)
{
	if (outer->category != call->category || call->category == SPEC_BOOKKEEPING ||
	    outer->site == call->site || outer->sp - call->sp > MAX_LAYER_DISTANCE_BYTES)
		return false;
	/* A copy may go down in pieces, but a second launch is a second kernel. */
	return call->category != SPEC_LAUNCH || !outer->layer_sp ||
	       (call->sp <= outer->layer_sp && call->site != outer->layer_site);
}
