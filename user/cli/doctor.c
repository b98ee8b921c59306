#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/utsname.h>

#include "base/text.h"
#include "base/units.h"
#include "capture/experiment.h"
#include "capture/host_hooks.h"
#include "capture/memory_locks.h"
#include "capture/privilege.h"
#include "capture/runtime_survey.h"
#include "cli/agent_variables.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "cli/target_settings.h"
#include "devices/ascend.h"
#include "devices/nvml_api.h"
#include "process/procfs.h"
#include "process/sideband.h"
#include "tracepoints/tracepoints.h"

enum { LINE_BYTES = 1024, RING_BYTES = 1 << 20, SAMPLE_HZ = 99 };

enum verdict { GOOD, NOTE, BAD };

static const struct option_spec doctor_options[] = {
	{ .help = "Options:" },
	{ "driver-root", 0, "DIR", DRIVER_ROOT_HELP, set_driver_root },
};

static const struct command_spec spec = {
	"gpuobs doctor --help",
	"Fires real probes to check what works on this machine, lists its GPU runtimes,\n"
	"and gives a remedy for each gap. It exits with 1 if gpuobs cannot record here.\n"
	"\n"
	"Usage: sudo gpuobs doctor [OPTIONS]\n",
	doctor_options,
	ARRAY_SIZE(doctor_options),
};

PRINTF_LIKE(2) static void say(enum verdict verdict, const char *format, ...);
static void say(enum verdict verdict, const char *format, ...)
{
	char raw[LINE_BYTES];
	va_list args;
	va_start(args, format);
	vsnprintf(raw, sizeof(raw), format, args);
	va_end(args);
	AUTO_FREE char *line = text_printable(raw, LINE_BYTES);
	printf("  %-5s %s\n", verdict == GOOD ? "ok" : verdict == NOTE ? "note" : "FAIL", line);
	/* The experiments fork, and must not copy buffered lines. */
	fflush(stdout);
}

static bool require(struct error *err, const char *what)
{
	say(err ? BAD : GOOD, "%s", err ? err->message : what);
	bool passed = !err;
	error_destroy(err);
	return passed;
}

static void note(const char *message)
{
	say(NOTE, "%s", message);
}

static struct error *check_sideband(void)
{
	struct sideband *sideband = NULL;
	struct error *err = sideband_create(&sideband);
	sideband_destroy(sideband);
	return err;
}

static void describe_probes(const struct proven_programs *proven, int_vector *wedged_pids)
{
	const struct probe_costs *costs = &proven->costs;
	uint64_t entry_ns = costs->entry_ns + costs->stack_ns;
	say(GOOD, "a timed call costs %s, and %s with --entry-only; a stepped instruction adds %s",
	    units_duration(entry_ns + costs->return_ns).text, units_duration(entry_ns).text,
	    units_duration(costs->step_ns).text);
	if (proven->returns_survive_seccomp)
		say(GOOD, "return probes work under a seccomp filter");
	else
		say(NOTE, "return probes die under a seccomp filter, so filtered processes get no "
			  "durations; upgrade to Linux 6.12.14, 6.13.3 or later");

	struct memory_locks *locks = memory_locks_create(proven->programs);
	memory_locks_list_wedged(locks, wedged_pids);
	memory_locks_destroy(locks);
	if (proven->programs->lock_walk->status == WALK_UNSUPPORTED)
		say(NOTE,
		    "this kernel's memory locks cannot be inspected; before you attach, check "
		    "with ps that no GPU process is stuck in state D");
	else if (!wedged_pids->count)
		say(GOOD, "no process is wedged with its memory lock held");
	vector_for_each(pid, wedged_pids)
		say(NOTE,
		    "pid %d is wedged with its memory lock held, so its libraries cannot be "
		    "probed; /proc/%d/task/*/stack shows what it waits for",
		    *pid, *pid);
}

static void describe(struct error *err, const char *feature, const char *works)
{
	say(err ? NOTE : GOOD, "%s: %s", feature, err ? err->message : works);
	error_destroy(err);
}

/* `programs` has those for the scheduler, unless the kernel has refused them. */
static void describe_host_side(const struct programs *programs)
{
	struct host_hooks hooks = { programs };
	describe(programs->switch_fd < 0 ? error_create("the kernel refused the programs")
					 : host_hooks_attach(&hooks),
		 "time off the CPU", "the scheduler's tracepoints can be used");
	host_hooks_detach(&hooks);
	describe(host_find_timer(SAMPLE_HZ, &hooks.timer), "--cpu-sample",
		 "the CPUs can be sampled");
	describe(host_find_branches(SAMPLE_HZ, &hooks.sampling), "--lbr",
		 "the processor gives its last branches");
	struct error *unsafe = host_check_stacks();
	if (unsafe)
		note(unsafe->message);
	error_destroy(unsafe);
}

static bool check_probes(int_vector *wedged_pids)
{
	static const char *const remedies[ATTACH_METHODS] = {
		"Linux 6.13 has them, and makes a call through two layers cheaper",
		"Linux 6.10 has them, and removes probes far faster",
		"they need Linux 5.15, CONFIG_UPROBE_EVENTS and CAP_SYS_ADMIN",
	};
	struct program_options options = { .stack_period = 1, .ring_bytes = RING_BYTES };
	struct proven_programs best = { 0 };
	for (int method = 0; method < ATTACH_METHODS; method++) {
		options.follows_off_cpu = options.has_host_stacks = !best.programs;
		struct proven_programs proven;
		struct error *err = experiment_try(method, &options, &proven);
		bool is_last_hope = !best.programs && method == ATTACH_METHODS - 1;
		if (err)
			say(is_last_hope ? BAD : NOTE, "%s links: %s; %s",
			    attach_method_name(method), err->message, remedies[method]);
		else
			say(GOOD, "%s links: a probe fired%s", attach_method_name(method),
			    best.programs ? "" : " (gpuobs uses these)");
		if (!err && !best.programs)
			best = proven;
		else
			proven_programs_deinit(&proven);
		error_destroy(err);
	}
	bool works = best.programs;
	if (works) {
		describe_probes(&best, wedged_pids);
		describe_host_side(best.programs);
	}
	proven_programs_deinit(&best);
	return works;
}

static void list_runtimes(const int_vector *wedged_pids)
{
	runtime_vector runtimes = { 0 };
	runtime_survey(wedged_pids, &runtimes);
	puts("Runtimes");
	if (!runtimes.count)
		say(NOTE,
		    "none is installed in the usual places or loaded by a process; install the "
		    "vendor's, or pocl-opencl-icd to try gpuobs without a GPU");
	vector_for_each(runtime, &runtimes) {
		say(GOOD, "%s: %s, %zu functions (%zu single-stepped)", runtime->titles,
		    runtime->path, runtime->functions, runtime->stepped_functions);
		vector_for_each(user, &runtime->users)
			say(GOOD, "    loaded by pid %d (%s)", user->pid, user->name);
	}
	runtime_vector_deinit(&runtimes);
}

static void describe_vendor_library(const char *title, struct vendor_file file)
{
	AUTO_FREE char *path = NULL;
	struct error *err = vendor_library_find(&file, &path);
	if (!err)
		say(GOOD, "%s: %s", title, path);
	else if (err->code == ENODEV)
		say(NOTE, "%s: no %s; if the driver is mounted elsewhere, give --driver-root",
		    title, file.name);
	else
		say(NOTE, "%s: %s", title, err->message);
	error_destroy(err);
}

static void list_tracepoints(void)
{
	AUTO_CLOSE int events_fd = -1;
	struct error *err = tracefs_open(DEFAULT_SYSFS, &events_fd);
	struct tracepoints tracepoints = { 0 };
	if (err)
		say(NOTE, "no tracepoints: %s; mount it there", err->message);
	else
		tracepoints_add_defaults(&tracepoints, events_fd, DEFAULT_SYSFS);
	if (!err && !tracepoints.all.count)
		say(GOOD, "tracefs can be read, and has no GPU's tracepoints");
	vector_for_each(tracepoint, &tracepoints.all)
		say(GOOD, "tracepoint %s", tracepoint->format.path);
	say(NOTE, "`gpuobs counters` lists the devices that can be polled");
	tracepoints_deinit(&tracepoints);
	error_destroy(err);
}

static void describe_agent(void)
{
	AUTO_FREE char *path = NULL;
	struct error *err = agent_find(&path);
	say(err ? NOTE : GOOD, "for --device-timing: %s", err ? err->message : path);
	error_destroy(err);
}

int doctor_main(char **argv)
{
	int status;
	if (!options_parse_alone(&spec, argv, NULL, "doctor", &status))
		return status;

	struct utsname system;
	uname(&system);
	printf("Kernel %s on %s\n", system.release, system.machine);
	bool works = require(procfs_check(), "/proc shows this PID namespace");
	works &= require(privilege_check(ATTACH_METHODS), "privileged enough to load BPF programs");
	privilege_list_lacks(note);
	works &= require(programs_check_btf(), "the kernel has BTF");
	int_vector wedged_pids = { 0 };
	if (works) {
		works &= require(check_sideband(), "new processes and libraries are reported");
		works &= check_probes(&wedged_pids);
	}
	list_runtimes(&wedged_pids);
	vector_deinit(&wedged_pids);
	puts("Devices");
	vendor_library_clean_path();
	describe_vendor_library("NVML", nvml_library);
	describe_vendor_library("DCMI", dcmi_library());
	describe_agent();
	list_tracepoints();
	puts(works ? "gpuobs can record here."
		   : "gpuobs cannot record here: see the lines marked FAIL.");
	return works ? EXIT_DONE : EXIT_FAILED;
}
