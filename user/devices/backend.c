#include "devices/backend.h"

#include <errno.h>
#include <string.h>

const struct backend *const backends[BACKEND_COUNT] = {
	&nvml_backend,	  &amdgpu_backend, &intel_backend, &dcmi_backend,
	&devfreq_backend, &fdinfo_backend, &kfd_backend,
};

const struct backend *backend_named(const char *name)
{
	for (size_t i = 0; i < BACKEND_COUNT; i++) {
		for (const struct backend *backend = backends[i]; backend;
		     backend = backend->fallback) {
			if (!strcmp(backend->name, name))
				return backend;
		}
	}
	return NULL;
}

struct error *backend_absent(void)
{
	return error_errno(ENODEV, "no device");
}

uint64_t pace_period_ns(const struct pace *pace, uint64_t wanted_period_ns)
{
	return pace->is_continuous ? pace->min_period_ns
				   : MAX(pace->min_period_ns, wanted_period_ns);
}

bool pace_is_wanted(const struct pace *pace, uint64_t counters)
{
	return pace->sample && (!pace->counters || pace->counters & counters);
}
