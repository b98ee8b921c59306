/* What the prober's files share. Only its thread uses this. */
#pragma once

#include "base/clock.h"
#include "base/hashmap.h"
#include "base/worker.h"
#include "capture/link_sets.h"
#include "capture/prober.h"
#include "capture/python_target.h"
#include "capture/rewrite_watch.h"
#include "capture/vulkan_target.h"

#define RETRY_PERIOD_NS (500 * NS_PER_MS)

enum library_state {
	LIBRARY_WANTED,
	LIBRARY_SKIPPED, /* It is tried again. */
	LIBRARY_FAILED,
	LIBRARY_REWRITTEN,
	LIBRARY_PROBED,
};

struct library {
	struct module *module;
	enum library_state state;
	int watch_id;
	link_set_vector sets;
	uint64_t gap_id;
	uint64_t wanted_ns; /* Since when calls may be missing, or 0. */
	/* If there are none, its symbols give the sites. A file can have an entry of each kind. */
	site_vector table_sites;
	/* These are a Vulkan loader's. */
	struct vulkan_target *devices;
	int_vector alarm_link_fds;
	uint16_t alarm_generation;
	uint64_t devices_gap_id;
};

/* Where a process stands with the overhead budget. A zeroed one has every probe in. */
struct duty {
	struct budget_order order; /* The latest for a window. */
	bool is_window_due;
	uint64_t window_end_ns; /* 0 outside a window. */
	unsigned int groups_out;
	struct hashmap used_probes;
	uint64_t gap_id, memory_gap_id;
};

struct process {
	int pid;
	struct duty duty;
	struct address_space space; /* Only if Vulkan is wanted. */
	VECTOR(struct library) libraries;
	struct python_target python;
	uint64_t blind_gap_id;
	uint16_t generation;
	uint64_t leader_exit_ns;
	/* Of itself and its descendants, for prober_following.c; 0 if it is not followed. */
	unsigned int followed_generations;
	bool was_probed;
	bool borrows_memory; /* A vfork child, which is about to call exec and no GPU function. */
};

struct prober {
	struct prober_options options;
	struct worker *worker;
	change_mailbox mailbox;
	struct rewrite_watch rewrites;
	struct alarms *alarms; /* NULL until the first Vulkan loader. */
	uint16_t alarm_generation;
	int wake_fd; /* Readable after a rewrite or an alarm. */
	struct hashmap processes;
	uint64_t retry_due_ns;
	bool has_retries, has_new_child, has_left_out_operators;
	pthread_mutex_t list_lock;
	int_vector probed_pids; /* For other threads, under that lock. */
	atomic_bool has_mail;
	atomic_uint probed_apis, probed_processes, problems, followed, adoptions;
};

PRINTF_LIKE(2) void prober_warn(struct prober *prober, const char *format, ...);
void prober_wake_on(const struct prober *prober, int fd);
void prober_probe_library(struct prober *prober, struct process *process, struct library *library);
void prober_remove_probes(struct prober *prober, struct library *library);

/* These are in prober_changes.c. */
void prober_apply_changes(struct prober *prober);
/* Those that the added entry takes the place of. */
void prober_drop_other_versions(struct prober *prober, struct process *process,
				const struct library *added, uint64_t time_ns);
void prober_warn_if_leaderless(struct prober *prober, struct process *process);
void prober_destroy_process(struct prober *prober, struct process *process, uint64_t time_ns);

/* These are in prober_following.c. */
void prober_set_followed(struct prober *prober, struct process *process, unsigned int generations);
/* Takes a CHANGE_START or a CHANGE_EXEC. */
void prober_follow_new_program(struct prober *prober, struct process *process,
			       const struct change *change);
void prober_follow_gpu_user(struct prober *prober, struct process *process);

/* These are in prober_vulkan.c. */
void prober_watch_vulkan(struct prober *prober, struct process *process, struct library *library);
void prober_probe_vulkan(struct prober *prober, struct process *process);
void prober_take_alarms(struct prober *prober);

/* These are in prober_budget.c. */
struct link_place prober_place_of(const struct prober *prober, const struct process *process,
				  const struct library *library);
struct set_choice prober_sets_out(const struct prober *prober, const struct process *process);
void prober_apply_order(struct prober *prober, const struct budget_order *order);
/* Returns when it is due again, or UINT64_MAX. */
uint64_t prober_run_duty(struct prober *prober, struct process *process);
void prober_end_duty(struct prober *prober, struct process *process, uint64_t time_ns);
