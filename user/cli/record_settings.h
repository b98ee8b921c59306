/* The command line of `gpuobs record`, `gpuobs sample` and `gpuobs sidecar`. */
#pragma once

#include "capture/recorder.h"
#include "cli/options.h"
#include "formats/perfetto/trace_config.h"

enum record_mode { MODE_RECORD = 1, MODE_SAMPLE = 2, MODE_SIDECAR = 4 };

/* What only `sample` and `sidecar` have. */
struct unattended_settings {
	const char *folder, *off_path;
	const char *jitter_key; /* Or NULL. */
	uint64_t keep_bytes;
	uint64_t rotate_ns, jitter_ns, deadline_ns; /* 0 where they do not apply. */
	bool is_verbose;
};

struct flight_settings {
	uint64_t stretch_ns, stall_ns; /* 0 for none. */
	uint64_t max_memory_bytes;
	bool has_stall; /* The command line has given it. */
};

struct record_settings {
	enum record_mode mode;
	int_vector pids;
	char **command; /* Or NULL. */
	bool all;
	char *output_path;
	uint64_t duration_ns, max_bytes; /* UINT64_MAX for no limit. */
	uint64_t align_ns;		 /* Or 0. */
	enum compression compression;
	struct unattended_settings unattended;
	struct flight_settings flight;
	struct recorder_options recorder; /* Without its targets and its sink. */

	/* What the command line has given, where a config may give it too. */
	const char *config_path;
	bool has_max_overhead;
	bool has_compression, has_counter_list, omits_default_tracepoints;
};

/* Returns false if the program should exit with *status_out. Deinit the settings either way. */
bool record_settings_parse(enum record_mode mode, char **argv, struct record_settings *settings,
			   int *status_out);
void record_settings_deinit(struct record_settings *settings);
