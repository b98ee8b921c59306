/* The options of a recording that are about devices, and what a --config file adds to them. */
#pragma once

#include "cli/record_settings.h"

/* Each takes a struct record_settings. */
struct error *set_counters(void *settings, const char *value);
struct error *set_counter_period(void *settings, const char *value);
struct error *set_tracepoints(void *settings, const char *value);
struct error *set_sysfs_root(void *settings, const char *value);

/* Fills what the command line has left open, from the config if there is one, or with defaults. */
void device_settings_complete(struct record_settings *settings, const struct trace_config *config);
