#include "cli/host_settings.h"

#include "cli/record_settings.h"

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
	host_of(settings)->sample_hz = strtoul(value, NULL, 10);
	return NULL;
}

struct error *set_lbr(void *settings, const char *value)
{
	(void)value;
	host_of(settings)->takes_branches = true;
	return NULL;
}
