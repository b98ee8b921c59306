/* What the correlator's files share. */
#pragma once

#include "capture/correlator.h"

struct thread {
	struct thread_calls calls;
	struct fence_wait wait;
	struct thread_overhead overhead;
	struct thread_cost unreported; /* Its overhead_ns lacks the calls' part. */
	struct governed_thread governed;
	uint64_t last_record_ns;
	char *name;
};

struct correlator {
	struct naming_queue *queue;
	struct stack_services services;
	struct name_services *names;
	struct tracking tracking;
	const struct proven_programs *proven;
	struct hashmap processes, threads;
	uint64_t bookkeeping_lost;
	uint16_t others_lost;
	struct governor *governor;
	struct timing *timing; /* Or NULL. */
	struct first_call_listener listener;
	struct busiest_thread busiest_ended, busiest_ended_in_period;
	uint64_t start_ns, period_start_ns;
};

/* The thread of a record, which is created if it is new. */
struct thread *correlator_thread_of(struct correlator *correlator,
				    const struct record_header *record);
void correlator_name_thread(const struct correlator *correlator, struct thread *thread,
			    const char *name, uint64_t time_ns);
void correlator_collect_parked(const struct correlator *correlator, struct thread *thread,
			       uint64_t until_ns);

/* This is in correlator_costs.c. It is for a thread that ends. */
void correlator_settle_costs(struct correlator *correlator, struct thread *thread,
			     uint64_t time_ns);

/* This is in correlator_notes.c. With a `tid`, it leaves the process's other threads alone. */
void correlator_apply_notes_of(struct correlator *correlator, struct timed_process *timed, int tid,
			       uint64_t until_ns);
