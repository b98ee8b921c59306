/*
 * The source of live events: it ties the parts of a recording together.
 *
 *   kernel reports -> watcher -> prober -> links
 *                        |          +----- gaps ------+
 *                        v                            v
 *   ring ----------> correlator -> naming queue -> sink
 *                        |              ^
 *                        +-> symbolizer +
 *
 * The ring's tracepoints and the samplers' counters reach the sink through the device capture, and
 * the agents' device times through the timing.
 *
 * The watcher, the prober, the link closer and the symbolizer have their own threads. Events reach
 * the sink on the thread that calls recorder_drain, which never waits long for any of them.
 */
#pragma once

#include "capture/device_capture.h"
#include "capture/host_hooks.h"
#include "capture/overhead.h"
#include "capture/prober.h"
#include "process/cgroup_target.h"
#include "timing/timing.h"

struct recorder;

struct recorder_options {
	const int *pids; /* Without these or a cgroup, every process is a target. */
	size_t pid_count;
	struct cgroup_target cgroup;
	bool holds_first_pid; /* It is a command that has not called exec yet. */
	unsigned int apis;
	bool entry_only, times_devices;
	const char *agent_socket;  /* That of a command's agents; or NULL. */
	double max_overhead;	   /* A share of each thread's time, or 0 for no limit. */
	enum attach_method method; /* Or ATTACH_METHODS, for the best one. */
	struct program_options programs;
	struct device_options devices;
	struct host_options host;
	struct sink sink;
	/* Once this returns true, the sink gets only what closes the recording. */
	bool (*sink_is_done)(void *sink_state);
	uint64_t (*sink_room)(void *sink_state); /* In bytes. */
};

/*
 * Call this while the process has one thread. Probing starts at once, with the probes switched off.
 */
struct error *recorder_create(const struct recorder_options *options,
			      struct recorder **recorder_out);
/* Removes the probes, which can take long with single links. */
void recorder_destroy(struct recorder *recorder);

/* Returns true once what the targets have mapped so far is probed. */
bool recorder_sync(struct recorder *recorder, uint64_t timeout_ns);
/* Switches the probes on, and starts the sampling. */
void recorder_start(struct recorder *recorder);
/* A held command stays at the end of its exec until this is called. */
void recorder_release_command(struct recorder *recorder);
/* Readable when recorder_drain should not wait for its next turn. */
int recorder_fd(const struct recorder *recorder);
void recorder_drain(struct recorder *recorder);
/* Also reports the losses, and the calls that have been open for a while. */
void recorder_checkpoint(struct recorder *recorder);
/* Switches the probes off. The sink gets nothing after this. */
void recorder_stop(struct recorder *recorder);

/*
 * Gives the sink the estimates that it is owed, so that it can close a file. Returns false if that
 * has to wait for a later drain.
 */
bool recorder_settle(struct recorder *recorder);
/*
 * Returns true if nothing is pending. recorder_fd then becomes readable at the next call of any
 * target, so that the caller need not drain on a short timer.
 */
bool recorder_doze(struct recorder *recorder);

struct device_capture *recorder_devices(struct recorder *recorder);
/* Appends the live targets in which a runtime is probed. */
void recorder_list_probed(const struct recorder *recorder, int_vector *pids);
/* While it records. Returns false unless that is a live target. Lent until the next drain. */
bool recorder_find_process(const struct recorder *recorder, int pid, struct thread_info *info_out);
size_t recorder_target_count(const struct recorder *recorder);

struct recorder_status {
	enum attach_method method;
	struct probing_status probing;
	uint64_t recorded_ns;
	size_t open_calls;
	uint64_t unnamed_calls; /* They reached the sink before the symbolizer had finished. */
	struct busiest_thread busiest;
	struct timing_status timing;
};
/* The busiest thread since the last call of this, or since the start. Also after the stop. */
struct busiest_thread recorder_take_busiest(struct recorder *recorder);
struct recorder_status recorder_status(const struct recorder *recorder);
