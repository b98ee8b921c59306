/* --flight-recorder and --stall. */
#pragma once

#include "cli/record_settings.h"
#include "flight/flight.h"

#define FLIGHT_MODES (MODE_RECORD | MODE_SIDECAR)
#define DEFAULT_STALL "30s"
#define DEFAULT_FLIGHT_MEMORY "64M"
#define FLIGHT_RECORDER_HELP                                                                       \
	"keep the last stretch, such as 60s, in memory, and\nsave it only on SIGUSR1, a failed "   \
	"call, an Xid\nerror, a stall or a death by a signal; the memory is\n--max-size, or "      \
	"else " DEFAULT_FLIGHT_MEMORY
#define STALL_HELP                                                                                 \
	"say where every thread is once one has been inside\na call for this long, or none\n"      \
	"default: " DEFAULT_STALL " with --flight-recorder, else none"

/* Each takes a struct record_settings. */
struct error *set_flight_recorder(void *settings, const char *value);
struct error *set_stall(void *settings, const char *value);

/* Fills in the defaults, before those of `sidecar`. Its errors are bad usage. */
struct error *flight_settings_complete(struct record_settings *settings);
/* NULL if neither option asks for one. */
struct flight *flight_settings_create(const struct record_settings *settings,
				      struct dump_place place);
