#include "cli/host_settings.h"

#include <ctype.h>
#include <strings.h>

#include "cli/record_settings.h"

enum { DEFAULT_SAMPLE_HZ = 99, MAX_SAMPLE_HZ = 10000 };

static struct host_options *host_of(void *settings)
{
	return &((struct record_settings *)settings)->recorder.host;
}

struct error *set_off_cpu(void *settings, const char *value)
{
	int index = 0;
	struct error *err =
		options_choose(value, (const char *const[]){ "all", "none" }, 2, &index);
	host_of(settings)->omits_off_cpu = index;
	return err;
}

struct error *set_cpu_sample(void *settings, const char *value)
{
	char *end;
	unsigned long hz = strtoul(value, &end, 10);
	if (!isdigit((unsigned char)*value) || (*end && strcasecmp(end, "Hz") != 0) || hz < 1 ||
	    hz > MAX_SAMPLE_HZ)
		return error_create(
			"'%s' is no rate; give a whole number of samples a second, from 1 to %d",
			value, MAX_SAMPLE_HZ);
	host_of(settings)->sample_hz = hz;
	return NULL;
}

struct error *set_lbr(void *settings, const char *value)
{
	(void)value;
	struct host_options *host = host_of(settings);
	host->takes_branches = true;
	host->sample_hz = host->sample_hz ? host->sample_hz : DEFAULT_SAMPLE_HZ;
	return NULL;
}
