/*
 * What the CUDA driver loads from CUDA_INJECTION64_PATH. While the agent is dormant, it is in no
 * call's way, and so it takes a thread of its own to notice gpuobs.
 */
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/cupti_tracing.h"
#include "agent/next_tool.h"

EXPORTED int InitializeInjection(void);

#define FLUSH_PERIOD_NS 100000000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pid_t owner_pid;
static bool is_tracing, is_exiting;

/* The last records are in CUPTI's buffers, and the thread must not call it while it is torn down.
 */
static void finish_at_exit(void)
{
	if (getpid() != owner_pid)
		return;
	struct timespec deadline;
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec++;
	if (pthread_mutex_clocklock(&lock, CLOCK_MONOTONIC, &deadline))
		return;
	if (is_tracing && !is_exiting)
		cupti_tracing_flush(true);
	is_exiting = true;
	pthread_mutex_unlock(&lock);
}

static void publish(struct cuda_outcome outcome)
{
	channel->cuda_detail = outcome.detail;
	channel->cuda_state = outcome.state;
	is_tracing = outcome.state == AGENT_CUDA_TRACING;
}

static void start(void)
{
	static bool has_started;
	struct cuda_outcome outcome = cuda_libraries_load();
	if (outcome.state == AGENT_CUDA_DORMANT)
		outcome = cupti_tracing_start();
	publish(outcome);
	/* After CUPTI has registered its own handlers, so that it runs before them. */
	if (is_tracing && !has_started)
		has_started = !atexit(finish_at_exit);
}

/* Returns the session that it has answered. A start that fails is tried once in each. */
static uint32_t follow_gpuobs(void)
{
	uint32_t session = channel->session;
	bool is_wanted = channel_time_if_awake(AGENT_CUDA);
	if (is_tracing && is_wanted) {
		cupti_tracing_flush(false);
	} else if (is_tracing) {
		cuda_libraries_introduce_devices();
		cupti_tracing_stop();
		publish((struct cuda_outcome){ AGENT_CUDA_DORMANT });
	} else if (is_wanted && session != channel->cuda_session) {
		start();
	}
	channel->cuda_session = session;
	return session;
}

static void *run(void *unused)
{
	(void)unused;
	for (uint32_t session = channel->cuda_session;;) {
		syscall(SYS_futex, &channel->session, FUTEX_WAIT, session,
			is_tracing ? &(struct timespec){ 0, FLUSH_PERIOD_NS } : NULL, NULL, 0);
		pthread_mutex_lock(&lock);
		bool must_end = is_exiting;
		if (!must_end)
			session = follow_gpuobs();
		pthread_mutex_unlock(&lock);
		if (must_end)
			return NULL;
	}
}

static bool start_thread(void)
{
	/* The program's signals are for its own threads. */
	pthread_attr_t attributes;
	sigset_t all;
	sigfillset(&all);
	pthread_attr_init(&attributes);
	pthread_t thread;
	bool has_started = !pthread_attr_setsigmask_np(&attributes, &all) &&
			   !pthread_create(&thread, &attributes, run, NULL);
	pthread_attr_destroy(&attributes);
	if (has_started) {
		pthread_setname_np(thread, "gpuobs-agent");
		pthread_detach(thread);
	}
	return has_started;
}

int InitializeInjection(void)
{
	/* It goes first, so that it gets CUPTI if it wants that. */
	int (*initialize)(void) = next_tool_entry(AGENT_NEXT_CUDA_VARIABLE, "InitializeInjection",
						  InitializeInjection);
	int result = initialize ? initialize() : 1;

	static atomic_flag is_entered;
	if (atomic_flag_test_and_set(&is_entered))
		return result;
	owner_pid = getpid();
	channel_open(AGENT_CUDA);
	pthread_mutex_lock(&lock);
	if (!start_thread())
		publish((struct cuda_outcome){ AGENT_CUDA_NO_THREAD });
	else
		follow_gpuobs();
	pthread_mutex_unlock(&lock);
	return result;
}
