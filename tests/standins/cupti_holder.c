/* Another profiler's injection. It takes CUPTI if the process has one, and keeps it. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include <cupti_callbacks.h>

static void ignore_call(void *userdata, CUpti_CallbackDomain domain, CUpti_CallbackId id,
			const void *data)
{
}

int InitializeInjection(void)
{
	typeof(cuptiSubscribe) *subscribe = dlsym(RTLD_DEFAULT, "cuptiSubscribe");
	CUpti_SubscriberHandle subscriber;
	dprintf(STDOUT_FILENO, "injected %s\n",
		subscribe && !subscribe(&subscriber, ignore_call, NULL) ? "with CUPTI" : "alone");
	return 1;
}
