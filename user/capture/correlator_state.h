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
	bool has_hit; /* A probe or a tracepoint. Otherwise it is only followed. */
};

struct correlator {
	struct naming_queue *queue;
	struct stack_services services;
	struct name_services *names;
	struct tracking tracking;
	const struct proven_programs *proven;
	struct hashmap processes, threads;
	struct hashmap followed, scratches; /* See correlator_host.c. */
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
/* The same for one that need not have made a call. It has no name yet if it is new. */
struct thread *correlator_plain_thread(struct correlator *correlator, int pid, int tid,
				       uint64_t time_ns);
void correlator_name_thread(const struct correlator *correlator, struct thread *thread,
			    const char *name, uint64_t time_ns);
void correlator_collect_parked(const struct correlator *correlator, struct thread *thread,
			       uint64_t until_ns);

/* This is in correlator_costs.c. It is for a thread that ends. */
void correlator_settle_costs(struct correlator *correlator, struct thread *thread,
			     uint64_t time_ns);

/* These are in correlator_host.c. */
void correlator_add_host_record(struct correlator *correlator, const struct record_header *record);
/* Each comes before the end of the `struct thread`. */
void correlator_end_followed(struct correlator *correlator, int tid, uint64_t time_ns);
void correlator_end_followed_of(struct correlator *correlator, int pid, uint64_t time_ns);

/* This is in correlator_notes.c. With a `tid`, it leaves the process's other threads alone. */
void correlator_apply_notes_of(struct correlator *correlator, struct timed_process *timed, int tid,
			       uint64_t until_ns);
