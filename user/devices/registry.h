/*
 * The devices of a recording. All that is known of one, by whichever source, gets one number, and
 * each of its series comes from one source alone.
 */
#pragma once

#include "devices/identity.h"
#include "event/event.h"

/* A lower rank takes a series over. The back ends follow this one, in their order. */
enum { ANY_RANK, RANK_OF_TRACEPOINTS };

struct registry;

struct registry_options {
	struct sink sink;
	/* Fills the process's part of the info, or returns false if it is no target. */
	bool (*find_target)(void *context, int pid, struct thread_info *info_out);
	void *context;
};

struct registry *registry_create(const struct registry_options *options);
void registry_destroy(struct registry *registry);

/* Every source has stopped, and a series goes to whichever comes next. Devices keep their numbers.
 */
void registry_forget_sources(struct registry *registry);
/* Frees what is kept for the processes that were no targets at the previous call, and are none now.
 */
void registry_forget_ended(struct registry *registry);

/* These return the device's number, which is added if it is new; or NO_DEVICE if there is no room.
 */
int registry_add(struct registry *registry, int rank, const struct device_identity *identity);
/* A target is not trusted, so what is known of the device stays as it is. */
int registry_add_by_agent(struct registry *registry, const struct device_identity *identity);
int registry_add_by_bus(struct registry *registry, const char *bus_id, const char *vendor);
/* By the `gpu_id` of a tracepoint, which is a driver's own numbering. */
int registry_add_by_kernel_id(struct registry *registry, uint64_t kernel_id);

/* NULL unless the source of that rank has listed a device with that number. */
const struct device_identity *registry_identity(const struct registry *registry, int rank,
						int device);
/* Whether a target has been seen with memory on a device, which may be NO_DEVICE. */
bool registry_has_memory(const struct registry *registry, int device, int pid);

/* Each emits its event, unless a better source gives that, or it is about a stranger's process. */
void registry_put_counters(struct registry *registry, int rank, uint64_t time_ns,
			   const struct counter_values *values);
void registry_put_process(struct registry *registry, int rank, uint64_t time_ns,
			  const struct process_counter *sample);
void registry_put_frequency(struct registry *registry, int rank, uint64_t time_ns,
			    struct device_level level);
/* Returns whether it has. */
bool registry_put_memory(struct registry *registry, int rank, uint64_t time_ns,
			 struct device_level level);
void registry_put_error(struct registry *registry, int rank, uint64_t time_ns,
			const struct device_error *error);

/* Whether the ids that drivers give for processes are gpuobs's own. */
bool registry_has_host_pids(const struct registry *registry);
