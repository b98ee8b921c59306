#include "cli/record_settings.h"

#include <ctype.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/host.h"
#include "base/log.h"
#include "base/units.h"
#include "cli/budget_settings.h"
#include "cli/device_settings.h"
#include "cli/flight_settings.h"
#include "cli/host_settings.h"
#include "cli/target_settings.h"
#include "cli/unattended_settings.h"
#include "formats/perfetto/trace_writer.h"
#include "runtimes/catalog.h"

#define DEFAULT_RING_MIB 32
#define TEXT_OF(number) #number
#define TEXT_OF_MACRO(macro) TEXT_OF(macro)

enum { MIN_RING_BYTES = 256 << 10, MAX_RING_BYTES = 1 << 30, MAX_STACK_PERIOD = 1000000 };

static struct error *add_api(void *settings, const char *text)
{
	const char *names[API_COUNT];
	for (int api = 0; api < API_COUNT; api++)
		names[api] = api_name(api);
	int api = 0;
	struct error *err = options_choose(text, names, API_COUNT, &api);
	((struct record_settings *)settings)->recorder.apis |= 1U << api;
	return err;
}

static struct error *set_apis(void *settings, const char *value)
{
	return options_apply_to_list(settings, value, add_api);
}

static struct error *set_entry_only(void *settings, const char *value)
{
	(void)value;
	((struct record_settings *)settings)->recorder.entry_only = true;
	return NULL;
}

static struct error *set_device_timing(void *settings, const char *value)
{
	(void)value;
	((struct record_settings *)settings)->recorder.times_devices = true;
	return NULL;
}

static struct error *set_output(void *context, const char *value)
{
	struct record_settings *settings = context;
	if (!strcmp(value, "-"))
		return error_create("a recording goes to a file, not to standard output");
	free(settings->output_path);
	settings->output_path = must_strdup(value);
	return NULL;
}

static struct error *set_duration(void *settings, const char *value)
{
	return units_parse_duration(value, &((struct record_settings *)settings)->duration_ns);
}

static struct error *set_align(void *settings, const char *value)
{
	return units_parse_duration(value, &((struct record_settings *)settings)->align_ns);
}

static struct error *set_max_size(void *context, const char *value)
{
	struct record_settings *settings = context;
	struct error *err = units_parse_size(value, &settings->max_bytes);
	if (!err && settings->max_bytes < MIN_TRACE_BYTES)
		return error_create("a trace needs at least %dK", MIN_TRACE_BYTES >> 10);
	return err;
}

static struct error *set_compression(void *context, const char *value)
{
	struct record_settings *settings = context;
	settings->has_compression = true;
	return options_parse_compression(value, &settings->compression);
}

static struct error *set_config(void *context, const char *value)
{
	struct record_settings *settings = context;
	bool is_second = settings->config_path;
	settings->config_path = value;
	return is_second ? error_create("there can be only one") : NULL;
}

static struct error *set_stacks(void *settings, const char *value)
{
	uint32_t *period = &((struct record_settings *)settings)->recorder.programs.stack_period;
	if (!strchr(value, '/')) {
		int index = 0;
		struct error *err = options_choose(
			value, (const char *const[]){ "all", "none", "1/N" }, 3, &index);
		*period = index == 0;
		return err;
	}
	char *end = NULL;
	bool is_fraction = !strncmp(value, "1/", 2) && isdigit((unsigned char)value[2]);
	unsigned long long number = is_fraction ? strtoull(value + 2, &end, 10) : 0;
	if (!number || *end || number > MAX_STACK_PERIOD)
		return error_create("'%s' is not 1/N with a whole N from 1 to %d, such as 1/100",
				    value, MAX_STACK_PERIOD);
	*period = number;
	return NULL;
}

static struct error *set_attach(void *settings, const char *value)
{
	const char *names[ATTACH_METHODS + 1] = { [ATTACH_METHODS] = "auto" };
	for (int method = 0; method < ATTACH_METHODS; method++)
		names[method] = attach_method_name(method);
	int index = ATTACH_METHODS;
	struct error *err = options_choose(value, names, ARRAY_SIZE(names), &index);
	((struct record_settings *)settings)->recorder.method = index;
	return err;
}

static size_t ring_bytes_for(uint64_t wanted)
{
	size_t bytes = MIN_RING_BYTES;
	while (bytes < MIN(wanted, MAX_RING_BYTES))
		bytes *= 2;
	return bytes;
}

static struct error *set_ring_size(void *settings, const char *value)
{
	uint64_t wanted;
	struct error *err = units_parse_size(value, &wanted);
	if (err)
		return err;
	if (wanted < MIN_RING_BYTES || wanted > MAX_RING_BYTES)
		return error_create("'%s' is not between %dK and %dG", value, MIN_RING_BYTES >> 10,
				    MAX_RING_BYTES >> 30);
	((struct record_settings *)settings)->recorder.programs.ring_bytes = ring_bytes_for(wanted);
	return NULL;
}

static const struct option_spec options[] = {
	{ .help = "Target (one of these, or -- COMMAND; descendants are included):",
	  .only_for = MODE_RECORD },
	{ .help = "Target (one of these; descendants are included; default: --all):",
	  .only_for = UNATTENDED_MODES },
	{ "pid", 'p', "N[,N...]", "running processes", set_pids },
	{ "cgroup", 0, "PATH", "whatever runs in a control group", set_cgroup },
	{ "container", 0, "ID", "a container, by its id or the start of it", set_container },
	{ "all", 0, NULL, "every process", set_all },
	{ .help = "Output:" },
	{ "output", 'o', "FILE", "default: gpuobs-HOST-TIME.pftrace", set_output, MODE_RECORD },
	{ "dir", 0, "DIR", "for traces, summaries and gpuobs.prom; required", set_folder,
	  UNATTENDED_MODES },
	{ "keep", 0, "SIZE", "the most that gpuobs's files there may take\ndefault: " DEFAULT_KEEP,
	  set_keep, UNATTENDED_MODES },
	{ "max-size", 0, "SIZE", "stop before the file is larger, such as 512M", set_max_size,
	  MODE_RECORD },
	{ "max-size", 0, "SIZE", "of one trace; default: an eighth of --keep", set_max_size,
	  UNATTENDED_MODES },
	{ "compress", 0, "KIND", COMPRESSION_HELP, set_compression },
	{ .help = "When:" },
	{ "duration", 'd', "TIME",
	  "such as 30s or 1.5m\ndefault: until Ctrl-C or the target's exit", set_duration,
	  MODE_RECORD | MODE_SIDECAR },
	{ "duration", 'd', "TIME", "default: " DEFAULT_SAMPLE_DURATION, set_duration, MODE_SAMPLE },
	{ "rotate", 0, "TIME", "start a new trace this often; default: " DEFAULT_ROTATE, set_rotate,
	  MODE_SIDECAR },
	{ "jitter", 0, "TIME", "first wait a random time up to this", set_jitter, MODE_SAMPLE },
	{ "jitter-key", 0, "TEXT", "not random: nodes with one key wait equally long",
	  set_jitter_key, MODE_SAMPLE },
	{ "align", 0, "TIME", "start at a multiple of this on the wall clock", set_align },
	{ "deadline", 0, "TIME", DEADLINE_HELP, set_deadline, MODE_SAMPLE },
	{ "off-file", 0, "PATH", "do nothing while this exists\ndefault: " DEFAULT_OFF_PATH,
	  set_off_path, UNATTENDED_MODES },
	{ .help = "When something goes wrong:", .only_for = FLIGHT_MODES },
	{ "flight-recorder", 0, "TIME", FLIGHT_RECORDER_HELP, set_flight_recorder, FLIGHT_MODES },
	{ "stall", 0, "TIME", STALL_HELP, set_stall, FLIGHT_MODES },
	{ .help = "What to record:" },
	{ "apis", 0, "LIST",
	  "of cuda, hip, opencl, level-zero, vulkan, ascend,\nnccl, hccl, roctx, nvtx; default: "
	  "all",
	  set_apis },
	{ "stacks", 0, "WHICH", "all (default), none, or 1/N for one call in N", set_stacks },
	{ "entry-only", 0, NULL,
	  "no return probes: cheaper and safest, but no\ndurations or results, and fewer kernel "
	  "names",
	  set_entry_only },
	{ "config", 0, "FILE",
	  "a Perfetto TraceConfig in text; options override\nit, and without a target it means "
	  "--all",
	  set_config },
	{ .help = "The host's side:" },
	{ "off-cpu", 0, "WHICH", OFF_CPU_HELP, set_off_cpu },
	{ "cpu-sample", 0, "HZ", CPU_SAMPLE_HELP, set_cpu_sample },
	{ "lbr", 0, NULL, LBR_HELP, set_lbr },
	{ .help = "Devices:" },
	{ "device-timing", 0, NULL,
	  "when kernels and copies really ran, and NVTX ranges;\na running process needs `gpuobs "
	  "env` from its start",
	  set_device_timing },
	{ "counters", 0, "LIST", "ids or names (see `gpuobs counters`), or none\ndefault: all",
	  set_counters },
	{ "counter-period", 0, "TIME",
	  "from 1ms; default: " TEXT_OF_MACRO(DEFAULT_COUNTER_PERIOD_MS) "ms", set_counter_period },
	{ "tracepoint", 0, "GROUP/NAME",
	  "one more kernel tracepoint, with all its fields;\nnone leaves out the GPU's own",
	  set_tracepoints },
	{ "sysfs", 0, "DIR", SYSFS_HELP, set_sysfs_root },
	{ "driver-root", 0, "DIR", DRIVER_ROOT_HELP, set_driver_root },
	{ .help = "Tuning:" },
	{ "max-overhead", 0, "P%", MAX_OVERHEAD_HELP "; default: none", set_max_overhead,
	  MODE_RECORD },
	{ "max-overhead", 0, "P%", MAX_OVERHEAD_HELP "; default: " DEFAULT_UNATTENDED_OVERHEAD,
	  set_max_overhead, UNATTENDED_MODES },
	{ "ring-size", 0, "SIZE",
	  "room for calls on their way to the file\ndefault: " TEXT_OF_MACRO(DEFAULT_RING_MIB) "M",
	  set_ring_size },
	{ "attach", 0, "METHOD",
	  "session, multi or single links\ndefault: auto, the best that works", set_attach },
	{ "verbose", 'v', NULL, "print status and warnings, also on success", set_verbose,
	  MODE_SAMPLE },
};

static const struct command_spec record_spec = {
	"gpuobs --help",
	"gpuobs records the GPU calls of a running program, beside the devices'\n"
	"clocks and counters, as a Perfetto trace.\n"
	"\n"
	"  sudo gpuobs --pid 4242             until Ctrl-C; the process is not stopped\n"
	"  sudo gpuobs --pid 4242 -d 10s -o job.pftrace\n"
	"  sudo gpuobs -- ./train --epochs 1  start a command and record it\n"
	"  sudo gpuobs --all -d 30s           every process on the machine\n"
	"\n"
	"Usage:\n"
	"  gpuobs [record] TARGET [OPTIONS]   record a trace\n"
	"  gpuobs report TRACE                say what is wrong, and at which line\n"
	"  gpuobs stuck TARGET                where each thread is, right now\n"
	"  gpuobs top [TARGET]                a live view of devices and processes\n"
	"  gpuobs sample --dir DIR            one bounded capture, for cron\n"
	"  gpuobs sidecar --dir DIR           record for weeks, in rotating files\n"
	"  gpuobs convert TRACE -o OUTPUT     change the format, cut or merge\n"
	"  gpuobs counters                    list the devices and their counters\n"
	"  gpuobs env                         variables for a later --device-timing\n"
	"  gpuobs doctor                      check what works on this machine\n",
	options,
	ARRAY_SIZE(options),
	MODE_RECORD,
};

static const struct command_spec sample_spec = {
	"gpuobs sample --help",
	"Takes one short, bounded capture, for cron or a timer. It is silent on success,\n"
	"never overlaps another run in its folder, and keeps no trace of an idle node.\n"
	"\n"
	"  gpuobs sample --dir /var/lib/gpuobs --jitter 5m   spread a fleet out\n"
	"  gpuobs sample --dir /var/lib/gpuobs --align 10s   the same seconds everywhere\n"
	"\n"
	"Usage: gpuobs sample [TARGET] --dir DIR [OPTIONS]\n",
	options,
	ARRAY_SIZE(options),
	MODE_SAMPLE,
};

static const struct command_spec sidecar_spec = {
	"gpuobs sidecar --help",
	"Records until SIGTERM, in traces that each open alone. While no target uses a\n"
	"GPU, it keeps no trace and lets go of the driver.\n"
	"\n"
	"  gpuobs sidecar --dir /traces                      beside a pod's containers\n"
	"  gpuobs sidecar --dir /traces --rotate 1m --keep 10G\n"
	"\n"
	"Usage: gpuobs sidecar [TARGET] --dir DIR [OPTIONS]\n",
	options,
	ARRAY_SIZE(options),
	MODE_SIDECAR,
};

static char *default_output_path(void)
{
	AUTO_FREE char *host = host_name_for_files();
	char stamp[32];
	time_t now = time(NULL);
	strftime(stamp, sizeof(stamp), "%Y%m%d-%H%M%S", localtime_r(&now, &(struct tm){ 0 }));

	char *path = must_format("gpuobs-%s-%s.pftrace", host, stamp);
	for (int number = 2; !access(path, F_OK); number++) {
		free(path);
		path = must_format("gpuobs-%s-%s-%d.pftrace", host, stamp, number);
	}
	return path;
}

static void fill_limits(struct record_settings *settings, const struct trace_config *config)
{
	if (settings->duration_ns == UINT64_MAX && config->duration_ms)
		settings->duration_ns = config->duration_ms * NS_PER_MS;
	if (settings->max_bytes == UINT64_MAX && config->max_file_bytes) {
		settings->max_bytes = MAX(config->max_file_bytes, MIN_TRACE_BYTES);
		if (config->max_file_bytes < MIN_TRACE_BYTES)
			log_warning("max_file_size_bytes is too small for a trace; using %dK",
				    MIN_TRACE_BYTES >> 10);
	}
	if (!settings->has_compression && config->has_compression)
		settings->compression = config->compression;
	size_t *ring_bytes = &settings->recorder.programs.ring_bytes;
	if (!*ring_bytes)
		*ring_bytes = ring_bytes_for(config->buffer_kib ? config->buffer_kib << 10
								: DEFAULT_RING_MIB << 20);
}

static struct error *apply_config(struct record_settings *settings)
{
	struct trace_config config = { 0 };
	struct error *err =
		settings->config_path ? trace_config_read(settings->config_path, &config) : NULL;
	if (!err) {
		fill_limits(settings, &config);
		device_settings_complete(settings, &config);
	}
	trace_config_deinit(&config);
	return err;
}

bool record_settings_parse(enum record_mode mode, char **argv, struct record_settings *settings,
			   int *status_out)
{
	const struct command_spec *spec = mode == MODE_RECORD	? &record_spec
					  : mode == MODE_SAMPLE ? &sample_spec
								: &sidecar_spec;
	*settings = (struct record_settings){
		.mode = mode,
		.duration_ns = UINT64_MAX,
		.max_bytes = UINT64_MAX,
		.recorder = { .method = ATTACH_METHODS, .programs = { .stack_period = 1 } },
	};
	struct operands operands;
	if (!options_parse(spec, argv, settings, &operands, status_out))
		return false;
	settings->command = operands.after_dashes;
	settings->all |=
		(settings->config_path || mode != MODE_RECORD) && !target_settings_count(settings);
	struct error *err = mode != MODE_RECORD && settings->command
				    ? error_create("only `gpuobs record` starts a command")
				    : target_settings_check(settings, &operands);
	vector_deinit(&operands.words);
	if (err) {
		*status_out = options_reject(spec, err);
		return false;
	}
	if ((err = apply_config(settings))) {
		log_error(err);
		*status_out = EXIT_USAGE;
		return false;
	}
	if ((err = flight_settings_complete(settings)) ||
	    (mode != MODE_RECORD && (err = unattended_settings_complete(settings)))) {
		*status_out = options_reject(spec, err);
		return false;
	}
	if (!settings->recorder.apis)
		settings->recorder.apis = ALL_APIS;
	if (mode == MODE_RECORD && !settings->output_path)
		settings->output_path = default_output_path();
	return true;
}

void record_settings_deinit(struct record_settings *settings)
{
	target_settings_deinit(settings);
	free(settings->output_path);
	text_vector_deinit(&settings->recorder.devices.required_tracepoints);
	text_vector_deinit(&settings->recorder.devices.optional_tracepoints);
}
