/* Decides when the targets' threads are followed on and off the CPU. */
#include "base/clock.h"
#include "base/log.h"
#include "capture/recorder_state.h"

/* The probes of calls aim at the rest. */
#define SHARE_OF_BUDGET 0.2
#define BOOKING_PERIOD_NS (100 * NS_PER_MS)
/* What may be spent at once: what a thread's first stacks cost, and the share of 2 s. */
#define FIRST_STACKS_NS (5.0 * NS_PER_MS)
#define BURST_NS (2 * NS_PER_S)
#define MAX_PAUSE_NS (60 * NS_PER_S)

/* A search visits every thread of the machine. */
enum { SEARCH_TIME_DIVISOR = 100 };

static const char resting[] = "threads are not followed while no target uses a GPU";
static const char paused[] = "following threads was paused, to stay within --max-overhead";
static const char failed[] = "threads cannot be followed";

enum following recorder_following(const struct recorder *recorder)
{
	if (recorder->proven.programs->host_threads_fd < 0)
		return FOLLOW_NONE;
	return recorder->options.pid_count ? FOLLOW_ALL : FOLLOW_GPU_USERS;
}

/* Or NULL. */
static const char *find_obstacle(const struct recorder *recorder, uint64_t now_ns)
{
	if (recorder->host.has_failed)
		return failed;
	if (device_capture_is_resting(recorder->devices))
		return resting;
	return now_ns < recorder->host.paused_until_ns ? paused : NULL;
}

static void mark_gap(struct recorder *recorder, const char *reason, uint64_t now_ns)
{
	struct host_side *host = &recorder->host;
	if (reason == host->gap_reason)
		return;
	struct gap gap = { host->gap_id, .reason = reason, .subject = GAP_OF_THREAD_STATES };
	gaps_close(&recorder->gaps, now_ns, gap);
	host->gap_id = reason ? gaps_open(&recorder->gaps, now_ns, gap) : 0;
	host->gap_reason = reason;
}

static void attach(struct recorder *recorder, uint64_t now_ns)
{
	struct host_side *host = &recorder->host;
	/* A program that was running at the last detach may have left a thread behind. */
	correlator_forget_followed(recorder->correlator);
	struct error *err = host_hooks_attach(&host->hooks);
	host->has_failed = err;
	host->booked_ns = now_ns;
	if (err)
		log_warn_of(error_wrap(err, "no samples and no time off the CPU"));
}

/* Even a new process may have blocked before it was followed. */
static void search(struct host_side *host, unsigned int adoptions)
{
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	host_hooks_find_blocked(&host->hooks);
	uint64_t took_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	host->search_due_ns = clock_now_ns() + SEARCH_TIME_DIVISOR * took_ns;
	host->adoptions = adoptions;
}

void recorder_tend_host(struct recorder *recorder)
{
	enum following following = recorder_following(recorder);
	if (following == FOLLOW_NONE)
		return;
	struct host_side *host = &recorder->host;
	struct probing_status probing = prober_status(recorder->prober);
	uint64_t now_ns = recorder->end_ns ? recorder->end_ns : clock_now_ns();
	bool has_threads = !recorder->end_ns && (following == FOLLOW_ALL || probing.followed);
	const char *obstacle = has_threads ? find_obstacle(recorder, now_ns) : NULL;
	bool is_wanted = has_threads && !obstacle, was_attached = host->hooks.fds.count;
	if (was_attached && !is_wanted) {
		host_hooks_detach(&host->hooks);
		host->detached_ns = now_ns;
	}
	if (is_wanted && host->detached_ns)
		return;
	if (is_wanted && !was_attached)
		attach(recorder, now_ns);
	bool is_search_due = probing.adoptions != host->adoptions && now_ns >= host->search_due_ns;
	if (host->hooks.fds.count && (!was_attached || is_search_due))
		search(host, probing.adoptions);
	mark_gap(recorder, obstacle, now_ns);
}

/* A switch costs the same whether or not it is recorded, so only a pause can save that. */
static void book(struct recorder *recorder, uint64_t cost_ns)
{
	struct host_side *host = &recorder->host;
	double share = recorder->options.max_overhead * SHARE_OF_BUDGET;
	uint64_t now_ns = MAX(recorder->caught_up_ns, host->booked_ns);
	uint64_t allowed_ns = (uint64_t)(share * (double)(now_ns - host->booked_ns));
	host->debt_ns = MAX(host->debt_ns + cost_ns, allowed_ns) - allowed_ns;
	host->booked_ns = now_ns;
	if (share == 0 || (double)host->debt_ns <= FIRST_STACKS_NS + share * BURST_NS)
		return;
	host->paused_until_ns =
		now_ns + MIN((uint64_t)((double)host->debt_ns / share), MAX_PAUSE_NS);
	host->debt_ns = 0;
}

void recorder_report_host(struct recorder *recorder, uint64_t shortest_piece_ns)
{
	if (recorder->host.hooks.fds.count)
		book(recorder,
		     correlator_report_followed(recorder->correlator, recorder->caught_up_ns,
						shortest_piece_ns));
}

void recorder_finish_host(struct recorder *recorder)
{
	struct host_side *host = &recorder->host;
	if (recorder->options.max_overhead > 0 &&
	    recorder->caught_up_ns > host->booked_ns + BOOKING_PERIOD_NS)
		recorder_report_host(recorder, ABSENCE_PIECE_NS);
	if (!host->detached_ns)
		return;
	correlator_report_followed(recorder->correlator, host->detached_ns, SHORTEST_LISTED_NS);
	correlator_forget_followed(recorder->correlator);
	host->detached_ns = 0;
}
