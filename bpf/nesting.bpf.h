/*
 * Which calls a thread is inside, and whether a new one is only a lower layer of one of them.
 *
 * A return may never come (longjmp), or never be probed. So a call counts as open only while the
 * place of its return address still holds what it held during the call.
 */
#pragma once

#include "return_probes.bpf.h"

/* Further apart than this, two calls are on different stacks. */
enum { MAX_LAYER_DISTANCE_BYTES = 1 << 20 };

struct open_call {
	__u64 sp; /* 0 for no call. */
	__u64 bp; /* Only with a link register. */
	__u64 site;
	__u16 probe;
	__u8 category;
	__u8 layer;
	__u32 recorded; /* Its entry record reached the ring. */
	__u64 start_ns;
	__u64 return_address; /* Only of an untimed call, and as it is on the stack. */
	__u64 first_argument;
	struct lower_layer lower;
	__u64 lower_sp, lower_site;
	__u64 out_pointer;
	__u64 payload_pointer, payload_count;
};

struct nesting {
	__u64 depth;
	struct open_call untimed; /* The latest call without a return probe. */
	struct open_call timed[MAX_OPEN_CALLS];
};

static __always_inline struct open_call *timed_call(struct nesting *nesting, __u64 depth)
{
	return &nesting->timed[depth & (MAX_OPEN_CALLS - 1)];
}

/* Drops the timed calls that the thread has left without returning. */
static __always_inline void drop_abandoned_calls(struct nesting *nesting,
						 const struct pt_regs *regs,
						 const struct task_struct *task)
{
	for (int i = 0; i < MAX_OPEN_CALLS && nesting->depth; i++) {
		const struct open_call *top = timed_call(nesting, nesting->depth - 1);
		if (top->sp >= regs->sp && keeps_return_address(regs, top->site, top->sp, top->bp,
								return_trampoline(task)))
			break;
		nesting->depth--;
	}
}

static __always_inline bool is_inside_untimed(const struct open_call *outer,
					      const struct pt_regs *regs, __u16 probe, __u8 layer)
{
	/*
	 * Its return address also survives a call that has returned, until the slot is used again.
	 * So ask for more: a lower layer, or the same function passed on with the same argument.
	 */
	if (outer->sp < regs->sp || outer->lower.count)
		return false;
	bool passed_on = outer->probe == probe && outer->site != program_counter(regs) &&
			 outer->first_argument == first_argument(regs);
	/* Another tool may have a return probe on it. */
	return (outer->layer < layer || passed_on) &&
	       (keeps_return_address(regs, outer->site, outer->sp, outer->bp,
				     outer->return_address) ||
		hidden_return_address(outer->sp + RETURN_ADDRESS_BYTES - 8) ==
			outer->return_address);
}

/*
 * A runtime's first call of its own kind into the driver is taken on trust, which spares every CUDA
 * launch a read of the stack. Only a jump out of the runtime itself could make that wrong, once.
 */
static __always_inline bool is_awaited_layer(const struct open_call *outer,
					     const struct pt_regs *regs,
					     const volatile struct probe_spec *spec)
{
	return !outer->lower.count && outer->layer < spec->layer &&
	       outer->category == spec->category && spec->category != SPEC_APART &&
	       outer->sp - regs->sp <= MAX_LAYER_DISTANCE_BYTES;
}

/* Whether a call that is made inside `outer` is the same operation on its way down. */
static __always_inline bool is_layer_of(const struct open_call *outer, const struct pt_regs *regs,
					__u8 category)
{
	if (outer->category != category || category == SPEC_APART ||
	    outer->site == program_counter(regs) || outer->sp - regs->sp > MAX_LAYER_DISTANCE_BYTES)
		return false;
	/* A copy may go down in pieces, but a second launch is a second kernel. */
	return category != SPEC_LAUNCH || !outer->lower.count ||
	       (regs->sp <= outer->lower_sp && program_counter(regs) != outer->lower_site);
}
