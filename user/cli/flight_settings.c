#include "cli/flight_settings.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/units.h"

#define SHORTEST_STALL_NS (100 * NS_PER_MS)

static struct flight_settings *own_part(void *settings)
{
	return &((struct record_settings *)settings)->flight;
}

struct error *set_flight_recorder(void *settings, const char *value)
{
	return units_parse_duration(value, &own_part(settings)->stretch_ns);
}

struct error *set_stall(void *settings, const char *value)
{
	struct flight_settings *own = own_part(settings);
	own->has_stall = true;
	own->stall_ns = 0;
	if (!strcmp(value, "none"))
		return NULL;
	struct error *err = units_parse_duration(value, &own->stall_ns);
	return !err && own->stall_ns < SHORTEST_STALL_NS
		       ? error_create("'%s' is less than 100ms", value)
		       : err;
}

struct error *flight_settings_complete(struct record_settings *settings)
{
	struct flight_settings *own = &settings->flight;
	struct error *err =
		own->stretch_ns && !own->has_stall ? set_stall(settings, DEFAULT_STALL) : NULL;
	own->max_memory_bytes = settings->max_bytes;
	if (!err && settings->max_bytes == UINT64_MAX)
		err = units_parse_size(DEFAULT_FLIGHT_MEMORY, &own->max_memory_bytes);
	struct stat status;
	if (!err && (own->stretch_ns || own->stall_ns) && settings->output_path &&
	    !stat(settings->output_path, &status) && S_ISCHR(status.st_mode))
		return error_create("%s names its files after -o, so that cannot be a device",
				    own->stretch_ns ? "--flight-recorder" : "--stall");
	return err;
}

struct flight *flight_settings_create(const struct record_settings *settings,
				      struct dump_place place)
{
	const struct flight_settings *own = &settings->flight;
	if (!own->stretch_ns && !own->stall_ns)
		return NULL;
	return flight_create(&(struct flight_options){
		own->stretch_ns, own->stall_ns, MIN(own->max_memory_bytes, settings->max_bytes),
		settings->compression, settings->recorder.apis, &settings->pids, place });
}
