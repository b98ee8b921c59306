/* Where the dumps of `gpuobs record` go: beside the file that -o names. */
#pragma once

#include "cli/record_settings.h"

/* A shell pattern that matches them, to be freed. */
char *flight_files_describe(const struct record_settings *settings);
/* Fails now if the dumps would. It leaves nothing behind. */
struct error *flight_files_check(const struct record_settings *settings);
/* Such as /tmp/job-20260102T030405Z-stall, to be freed. */
char *flight_files_choose(const struct record_settings *settings, uint64_t epoch_ns,
			  const char *trigger);
