/* The tracepoints of a recording: which there are, what each means, and their links. */
#pragma once

#include "tracepoints/tracefs.h"

enum tracepoint_role {
	ROLE_NONE, /* It is recorded as it is. */
	ROLE_FREQUENCY,
	ROLE_MSM_FREQUENCY,
	ROLE_DEVFREQ,
	ROLE_WORK_PERIOD,
	ROLE_MEMORY,
	ROLE_XID,
	ROLE_JOB_QUEUED,
	ROLE_JOB_RUN,
	ROLE_JOB_DONE,
	ROLE_DRIVER_SUBMIT,
	ROLE_WAIT_BEGIN,
	ROLE_WAIT_END,
};

struct tracepoint {
	struct tracepoint_format format;
	enum tracepoint_role role;
	const char *constant_name; /* Of one with a role. */
	bool is_asked_for;	   /* By name, so that all its fields are recorded too. */
	int link_fd;
};

/* A zeroed one is empty. */
struct tracepoints {
	VECTOR(struct tracepoint) all;
};

/* Adds those that gpuobs records unasked, as far as the kernel has them. */
void tracepoints_add_defaults(struct tracepoints *tracepoints, int events_fd, const char *sysfs);
struct error *tracepoints_check_pattern(const char *pattern);
/* Takes GROUP/NAME or NAME, which may be globs. If none matches, the error's code is ENOENT. */
struct error *tracepoints_add(struct tracepoints *tracepoints, int events_fd, const char *pattern);
void tracepoints_deinit(struct tracepoints *tracepoints);

bool tracepoint_takes_stack(const struct tracepoint *tracepoint);
/* Its records carry its index in the set. */
struct error *tracepoint_attach(struct tracepoints *tracepoints, size_t index, int program_fd);
/* Hands the links over, because closing each takes a while. */
void tracepoints_give_up_links(struct tracepoints *tracepoints, int_vector *fds);
