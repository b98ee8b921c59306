/* Decides when the targets' threads are followed. */
#include "base/clock.h"
#include "base/log.h"
#include "capture/recorder_state.h"

static bool has_programs(const struct programs *programs)
{
	return programs->switch_fd >= 0 || programs->sample_fd >= 0;
}

enum following recorder_following(const struct recorder *recorder)
{
	if (!has_programs(recorder->proven.programs))
		return FOLLOW_NONE;
	return recorder->options.pid_count ? FOLLOW_ALL : FOLLOW_GPU_USERS;
}

static bool should_follow(const struct recorder *recorder, struct probing_status probing)
{
	enum following following = recorder_following(recorder);
	return (following == FOLLOW_ALL || (following == FOLLOW_GPU_USERS && probing.followed)) &&
	       !recorder->end_ns && !recorder->host.has_failed &&
	       !device_capture_is_resting(recorder->devices);
}

void recorder_tend_host(struct recorder *recorder)
{
	struct host_side *host = &recorder->host;
	struct probing_status probing = prober_status(recorder->prober);
	bool is_wanted = should_follow(recorder, probing), is_attached = host->hooks.fds.count;
	if (is_attached && !is_wanted) {
		host_hooks_detach(&host->hooks);
		host->detached_ns = recorder->end_ns ? recorder->end_ns : clock_now_ns();
	}
	if (!is_wanted || host->detached_ns)
		return;
	if (!is_attached) {
		/* A program that was running at the last detach may have left a thread behind. */
		correlator_forget_followed(recorder->correlator);
		struct error *err = host_hooks_attach(&host->hooks);
		host->has_failed = err;
		if (err) {
			log_warn_of(error_wrap(err, "no samples and no time off the CPU"));
			return;
		}
	}
	if (!is_attached || probing.adoptions != host->adoptions)
		host_hooks_find_blocked(&host->hooks);
	host->adoptions = probing.adoptions;
}

void recorder_finish_host(struct recorder *recorder)
{
	struct host_side *host = &recorder->host;
	if (!host->detached_ns)
		return;
	correlator_report_followed(recorder->correlator, host->detached_ns, SHORTEST_LISTED_NS);
	correlator_forget_followed(recorder->correlator);
	host->detached_ns = 0;
}

void recorder_report_host(struct recorder *recorder, uint64_t shortest_piece_ns)
{
	if (recorder->host.hooks.fds.count)
		correlator_report_followed(recorder->correlator, recorder->caught_up_ns,
					   shortest_piece_ns);
}
