/* What this kernel and this processor offer for following threads. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"
#include "bpf/host.h"
#include "event/host.h"

/* What blocking in each system call means. */
void host_list_system_calls(volatile __u8 kinds_out[SYSTEM_CALLS]);

/* Fails on a kernel that can deadlock if an interrupt or the scheduler reads user memory. */
struct error *host_check_stacks(void);
/* The same for what uname calls the release and the version. */
bool host_stacks_are_safe_on(const char *release, const char *version);

/* The event that makes a CPU take samples at that rate. */
struct error *host_find_timer(unsigned int hz, struct perf_event_attr *attr_out);
/* The same with the processor's last branches. The error says plainly why there are none. */
struct error *host_find_branches(unsigned int hz, struct perf_event_attr *attr_out);
/* Returns how many of the sample's entries count: those in user space, if it was taken there. */
size_t host_decode_branches(const struct host_stack_record *record, struct branch *branches_out);

/*
 * Starts `best` on each CPU that has it, and the timer on the others. It appends the descriptors,
 * also after a failure.
 */
struct error *host_start_sampling(const struct perf_event_attr *best,
				  const struct perf_event_attr *timer, int program_fd,
				  int_vector *fds);
