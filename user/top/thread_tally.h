/* One thread's part of activity.h. */
#pragma once

#include "top/activity.h"

struct split_sum {
	double now, next; /* In the interval, and past its end. */
	double sampled;	  /* What an estimate multiplies. */
};

struct kernel_sum {
	struct kernel *kernel;
	struct split_sum launches;
};

struct pending_call {
	uint64_t start_ns;
	bool is_call, is_wait, is_sample, lacks_bytes;
};

/* A zeroed one is empty. */
struct thread_tally {
	int pid;
	bool has_ended;
	bool is_inside_one_call;    /* For the whole interval. */
	struct split_sum estimates; /* Above 0 where one has added to the sums. */
	struct split_sum sums[CALL_MEASURES];
	struct split_sum unmeasured[CALL_MEASURES]; /* Calls whose time or size is not known. */
	struct hashmap kernels;			    /* By hash. */
	VECTOR(struct pending_call) open;	    /* Outermost first. */
	uint64_t waited_until_ns;
	uint64_t estimated_until_ns; /* Its next estimate is about the time from here on. */
};

void thread_tally_deinit(struct thread_tally *thread);

/* Takes the thread's events about calls, and its estimates. */
void thread_tally_add(struct thread_tally *thread, const struct event *event,
		      struct interval interval);
/* Counts the calls that are still open up to the interval's end, and settles the estimates. */
void thread_tally_close(struct thread_tally *thread, struct interval interval);
/* Returns false if it holds nothing for later intervals. */
bool thread_tally_next(struct thread_tally *thread);
