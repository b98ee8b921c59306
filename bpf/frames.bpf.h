/* The direct caller and the frame-pointer chain above it. User space checks every address. */
#pragma once

#include "nesting.bpf.h"

enum { MAX_FRAME_BYTES = 8 << 20 };

/* In map memory, where the verifier does not track values and so merges the loop's paths. */
struct frame_walk {
	__u64 frame_pointer;
	__u64 lowest;
	__u64 open_depth;
	__u64 count;
};

/* A return probe has overwritten the return addresses of the calls that the thread is inside. */
static __always_inline __u64 true_return_address(struct nesting *nesting, struct frame_walk *walk,
						 __u64 slot, __u64 address)
{
	if (!walk->open_depth)
		return address;
	const struct open_call *open = timed_call(nesting, walk->open_depth - 1);
	if (open->sp > slot)
		return address;
	walk->open_depth--;
	return open->sp == slot ? open->return_address : address;
}

/* Fills `frames` and sets walk->count. */
static __always_inline void walk_frames(const struct pt_regs *regs, __u64 return_address,
					struct nesting *nesting, struct frame_walk *walk,
					__u64 *frames)
{
	walk->open_depth = nesting->depth;
	walk->frame_pointer = regs->bp;
	walk->lowest = regs->sp + 8;
	walk->count = 1;
	frames[0] = return_address;
	for (int i = 1; i < MAX_FRAMES; i++) {
		__u64 frame = walk->frame_pointer, saved[2];
		if ((frame & 7) || frame - walk->lowest > MAX_FRAME_BYTES ||
		    bpf_probe_read_user(saved, sizeof(saved), (void *)frame))
			break;
		frames[i] = true_return_address(nesting, walk, frame + 8, saved[1]);
		walk->frame_pointer = saved[0];
		walk->lowest = frame + 16;
		walk->count++;
	}
}
