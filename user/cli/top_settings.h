/* The command line of `gpuobs top`. */
#pragma once

#include "cli/record_settings.h"

struct top_settings {
	struct record_settings record; /* First, since the shared options take this for one. */
	uint64_t interval_ns;
	uint64_t duration_ns, count; /* UINT64_MAX for no limit. */
	int sort;
	bool is_plain;
};

/* Returns false if the program should exit with *status_out. Deinit `record` either way. */
bool top_settings_parse(char **argv, struct top_settings *settings, int *status_out);
