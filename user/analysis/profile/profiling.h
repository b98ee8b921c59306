/* What the files of the profile share while events come. */
#pragma once

#include "analysis/profile/profile.h"
#include "analysis/unseen.h"

/* Also a range or a fence wait, which has no site, and only takes part in the nesting. */
struct running_call {
	uint64_t start_ns, bytes;
	struct site *site;
	struct profile_row *row;
	enum direction direction;
	bool has_bytes, is_blocking, is_captured, is_under_way;
	bool launches_kernel, is_small;	     /* One, directly, and on a small grid. */
	uint64_t stream, work, awaited_work; /* 0 if unknown. */
};

/* Something that a thread did. */
struct stretch {
	uint64_t start_ns, end_ns;
	struct site *site;
	enum idle_cause cause;
};

typedef VECTOR(struct stretch) stretch_vector;

struct batch_part {
	struct site *site;
	struct habit_tally tally;
};

/* The launches since a thread last waited. */
struct batch {
	uint64_t launches, small_launches;
	uint64_t start_ns, launching_ns;
	VECTOR(struct batch_part) parts; /* One for each launch, until there are many. */
	size_t merged_parts;
};

struct profiled_thread {
	int tid;
	struct profiled_process *process;
	bool has_ended;
	VECTOR(struct running_call) open; /* Outermost first. */
	struct interval span;		  /* Of its calls. */
	/* The recent past, each in order. The calls are the outermost ones. */
	stretch_vector calls, off_cpu, samples;

	struct batch batch;
	uint64_t submissions;	      /* Launches and copies. */
	uint64_t launches_since_wait; /* Unlike the batch's, they span the thread's pauses. */
	uint64_t last_wait_end_ns, last_launch_end_ns, last_end_ns;
	uint64_t calls_since_wait;
	bool was_last_tiny_copy, was_last_launch_direct, was_last_launch_a_repeat;
	const struct site *last_launch_site;
	uint64_t last_launch_stream, last_launch_work;
	struct running_call lone_copy; /* The only call since the last wait, if it has a site. */

	/* The first holds what came after its latest call, which may be the program's end. */
	struct starvation pending_starvation, starvation;
	uint64_t off_cpu_ns[OFF_CPU_REASONS];
};

struct submitted_work {
	uint64_t id;
	uint64_t start_ns; /* Of the call. */
	struct site *site;
	int tid;
};

struct timed_work {
	uint64_t start_ns, end_ns, id;
	int device, pid;
};

struct open_gap {
	struct gap gap; /* Without its texts. */
	size_t reason;	/* Its index. */
	uint64_t start_ns;
};

/* A cache entry: where a kind of call is counted. */
struct route {
	uint64_t key;
	struct site *site;
	struct profile_row *row;
};

enum { ROUTE_PAIRS = 1 << 12 };

struct profiling {
	struct profile_options options;
	struct hashmap processes, threads; /* By pid and by tid. */
	struct hashmap pools;		   /* By the id of their track. */
	size_t site_room, row_room, allocation_room;
	struct unseen unseen;
	bool is_interpreted; /* Some of it is from the PyTorch profiler. */

	struct hashmap open_gaps;
	struct coverage unobserved[GAP_SUBJECTS], unobserved_in_all;

	size_t stretches; /* In all threads. */
	VECTOR(struct submitted_work) submitted;
	VECTOR(struct timed_work) work;

	struct route routes[ROUTE_PAIRS][2];
};

/* profile.c */
struct profiled_process *profile_process(struct profile *profile, int pid);
struct profiled_device *profile_device(struct profile *profile, int device);
struct site *profile_site(struct profile *profile, struct profiled_process *process,
			  const struct stack *stack, const char *function, enum category category);

/* threads.c */
struct profiled_thread *threads_find(struct profile *profile, int pid, int tid);
void threads_end(struct profile *profile, struct profiled_thread *thread, uint64_t time_ns);
void threads_remember(struct profile *profile, stretch_vector *stretches, struct stretch added);
/* Between events, since it may destroy threads. */
void threads_limit_memory(struct profile *profile);
void threads_destroy_all(struct profile *profile);

/* calls.c */
void calls_begin(struct profile *profile, const struct call *call, bool is_instant);
void calls_end(struct profile *profile, const struct call_end *end, uint64_t time_ns);
void calls_leave_open(struct profile *profile, struct profiled_thread *thread, uint64_t time_ns);

/* habits.c */
void habits_add_call(struct profiled_thread *thread, const struct running_call *call,
		     uint64_t end_ns);
void habits_end_thread(struct profiled_thread *thread);

/* memory.c */
void memory_add_event(struct profile *profile, const struct event *event);
void memory_add_call(struct profile *profile, struct profiled_process *process,
		     const struct running_call *call, const struct call_args *args);
void memory_add_unfreed(struct profile *profile, const struct call *call);

/* host_time.c */
void host_time_add_event(struct profile *profile, const struct event *event);
void host_time_note_call(struct profiled_thread *thread);
void host_time_end_thread(struct profiled_thread *thread);

/* idle.c */
void idle_add_work(struct profile *profile, uint64_t start_ns, const struct device_work *work);
void idle_add_submission(struct profile *profile, int tid, const struct running_call *call,
			 const struct call_args *args);
/* Accounts for the earliest `count` pieces of work. Returns the time before which all is done. */
uint64_t idle_settle(struct profile *profile, size_t count);

/* device_state.c */
void device_state_add_event(struct profile *profile, const struct event *event);
void device_state_note_launch(struct profile *profile, const struct profiled_process *process,
			      const struct site *site, uint64_t time_ns);
void device_state_finish(struct profile *profile, uint64_t end_ns);

/* unobserved.c */
void unobserved_begin(struct profile *profile, const struct gap *gap, uint64_t time_ns);
void unobserved_end(struct profile *profile, uint64_t id, uint64_t time_ns);
void unobserved_end_all(struct profile *profile, uint64_t time_ns);
void unobserved_finish(struct profile *profile);
