#include "capture/host_hooks.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "base/log.h"

struct error *host_hooks_prepare(struct host_hooks *hooks, const struct host_options *host,
				 struct program_options *options)
{
	options->follows_off_cpu = !host->omits_off_cpu;
	options->sample_hz = host->sample_hz;
	options->takes_branches = host->takes_branches;
	bool wants_stacks = host->sample_hz || (!host->omits_off_cpu && options->stack_period);
	struct error *unsafe = wants_stacks ? host_check_stacks() : NULL;
	options->has_host_stacks = !unsafe;
	log_warn_of(unsafe);
	if (!host->sample_hz)
		return NULL;

	struct error *err = host_find_timer(host->sample_hz, &hooks->timer);
	hooks->sampling = hooks->timer;
	if (err || !host->takes_branches)
		return err;
	struct error *lack = host_find_branches(host->sample_hz, &hooks->sampling);
	if (lack)
		log_warn_of(error_wrap(lack, "--lbr: the samples have no branch records"));
	return NULL;
}

static struct error *attach_to_scheduler(int program_fd, int_vector *fds)
{
	int fd = bpf_raw_tracepoint_open(NULL, program_fd);
	if (fd < 0)
		return error_errno(errno, "cannot attach to the scheduler's tracepoints");
	vector_push(fds, fd);
	return NULL;
}

struct error *host_hooks_attach(struct host_hooks *hooks)
{
	const struct programs *programs = hooks->programs;
	struct error *err = NULL;
	/* Wakeups first, or the wait for a CPU could count as blocked. */
	if (programs->wakeup_fd >= 0)
		err = attach_to_scheduler(programs->wakeup_fd, &hooks->fds);
	if (!err && programs->switch_fd >= 0)
		err = attach_to_scheduler(programs->switch_fd, &hooks->fds);
	if (!err && programs->sample_fd >= 0)
		err = host_start_sampling(&hooks->sampling, &hooks->timer, programs->sample_fd,
					  &hooks->fds);
	if (err)
		host_hooks_detach(hooks);
	return err;
}

void host_hooks_detach(struct host_hooks *hooks)
{
	while (hooks->fds.count)
		close(hooks->fds.items[--hooks->fds.count]);
	vector_deinit(&hooks->fds);
}

void host_hooks_find_blocked(const struct host_hooks *hooks)
{
	if (hooks->programs->blocked_walk_fd < 0)
		return;
	AUTO_CLOSE int link_fd =
		bpf_link_create(hooks->programs->blocked_walk_fd, 0, BPF_TRACE_ITER, NULL);
	AUTO_CLOSE int walk_fd = link_fd >= 0 ? bpf_iter_create(link_fd) : -1;
	/* It writes nothing, so one read visits every task. */
	if (walk_fd < 0 || read(walk_fd, &(char){ 0 }, 1) < 0)
		log_warn_of(error_errno(errno, "threads that are blocked already will be missing"));
}
