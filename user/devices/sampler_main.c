#include "devices/sampler_main.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "devices/backend.h"
#include "devices/vendor_library.h"

struct paced_work {
	const struct pace *pace;
	uint64_t period_ns;
	uint64_t start_ns; /* The same for all, so that their turns fall together. */
	void *state;
	struct readings *readings;
};

static void *keep_pace(void *argument)
{
	const struct paced_work *work = argument;
	for (uint64_t due_ns = work->start_ns;;) {
		work->pace->sample(work->state, work->readings);
		readings_end_round(work->readings);
		/* Turns that were missed are left out, and not made up for. */
		uint64_t now_ns = clock_now_ns();
		due_ns += ((now_ns - MIN(now_ns, due_ns)) / work->period_ns + 1) * work->period_ns;
		clock_sleep(due_ns - now_ns);
	}
	return NULL;
}

static bool receive_targets(void)
{
	static struct sampler_targets targets;
	if (TEMP_FAILURE_RETRY(recv(SAMPLER_FD, &targets, sizeof(targets), 0)) <= 0)
		return false;
	readings_set_targets(targets.pids, MIN(targets.count, MAX_SAMPLER_TARGETS));
	return true;
}

static void *follow_targets(void *unused)
{
	(void)unused;
	while (receive_targets()) {
	}
	/* Not through a library's exit handlers, while its calls are under way. */
	_exit(0);
}

static void start_thread(void *(*run)(void *), void *argument)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, run, argument))
		_exit(1);
}

/* The first pace stays on the thread that has opened the back end, as some libraries require. */
static void run_paces(const struct backend *backend, const struct sampler_setup *setup, void *state)
{
	static struct paced_work works[MAX_PACES];
	uint64_t start_ns = clock_now_ns();
	for (unsigned int i = 0; i < MAX_PACES; i++) {
		const struct pace *pace = &backend->paces[i];
		if (!pace_is_wanted(pace, setup->counters))
			continue;
		works[i] =
			(struct paced_work){ pace, pace_period_ns(pace, setup->period_ns), start_ns,
					     state, readings_create(i, setup->counters) };
		if (i)
			start_thread(keep_pace, &works[i]);
	}
	if (works[0].pace) {
		start_thread(follow_targets, NULL);
		keep_pace(&works[0]);
	}
	follow_targets(NULL);
}

int sampler_main(char **argv)
{
	static struct sampler_setup setup;
	const struct backend *backend = argv[0] && argv[1] ? backend_named(argv[0]) : NULL;
	/* A vendor's library may open others by name, at any time. */
	if (backend && vendor_library_clean_path()) {
		execv("/proc/self/exe",
		      (char *[]){ "gpuobs", SAMPLER_COMMAND, argv[0], argv[1], NULL });
		return 1;
	}
	if (!backend || prctl(PR_SET_PDEATHSIG, SIGKILL) ||
	    getppid() != strtol(argv[1], NULL, 10) ||
	    recv(SAMPLER_FD, &setup, sizeof(setup), 0) != sizeof(setup))
		return 1;
	prctl(PR_SET_NAME, "gpuobs-counters");
	/* Whoever asks a flight recorder for a dump by name reaches this process too. */
	signal(SIGUSR1, SIG_IGN);
	fcntl(SAMPLER_FD, F_SETFD, FD_CLOEXEC);
	closefrom(SAMPLER_FD + 1);
	/* A library that crashes at each restart must not fill the disk. */
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 });

	struct readings *readings = readings_create(0, setup.counters);
	void *state = NULL;
	struct error *err = backend->open(
		&(struct backend_options){ setup.sysfs, setup.all_processes }, readings, &state);
	if (err) {
		readings_report(readings, err->code == ENODEV ? REPORT_ABSENT : REPORT_FAILED,
				err->message);
		_exit(0);
	}
	readings_report(readings, REPORT_OPENED, NULL);
	if (receive_targets())
		run_paces(backend, &setup, state);
	_exit(0);
}
