/*
 * A stand-in for libcupti, which does what the real headers document. This is its callback API.
 * $STANDIN_CUPTI_VERSION replaces the headers' version.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "cupti_standin.h"

#define DRIVER(name) [CUPTI_CB_DOMAIN_DRIVER_API][CUPTI_DRIVER_TRACE_CBID_##name] = #name
#define RUNTIME(name) [CUPTI_CB_DOMAIN_RUNTIME_API][CUPTI_RUNTIME_TRACE_CBID_##name] = #name
/* Real ones have left rubbish in the fields that are not valid for a call. */
#define RUBBISH ((void *)8)

enum { DOMAINS = CUPTI_CB_DOMAIN_RUNTIME_API + 1, IDS = CUPTI_DRIVER_TRACE_CBID_SIZE };

static const char *const names[DOMAINS][IDS] = {
	DRIVER(cuLaunchKernel),
	DRIVER(cuGraphLaunch),
	DRIVER(cuMemcpyAsync),
	DRIVER(cuMemcpyHtoDAsync_v2),
	DRIVER(cuMemcpyDtoHAsync_v2),
	DRIVER(cuMemcpyPeerAsync),
	DRIVER(cuMemsetD8Async),
	DRIVER(cuStreamSynchronize),
	DRIVER(cuCtxSynchronize),
	DRIVER(cuEventRecord),
	DRIVER(cuEventSynchronize),
	RUNTIME(cudaLaunchKernel_v7000),
	RUNTIME(cudaGraphLaunch_v10000),
	RUNTIME(cudaMemcpyAsync_v3020),
	RUNTIME(cudaStreamSynchronize_v3020),
};

static struct CUpti_Subscriber_st {
	_Atomic CUpti_CallbackFunc callback;
	void *_Atomic userdata;
	_Atomic bool is_enabled[DOMAINS][IDS];
} only;

static void on_call(struct standin_call *call, CUpti_ApiCallbackSite site)
{
	CUpti_CallbackFunc callback = only.callback;
	if (!callback || !only.is_enabled[call->domain][call->id])
		return;
	CUpti_CallbackData data = {
		.callbackSite = site,
		.functionName = names[call->domain][call->id],
		.functionReturnValue = site == CUPTI_API_EXIT ? &call->result : RUBBISH,
		.symbolName = call->is_launch ? call->symbol : RUBBISH,
		.correlationId = call->correlation,
	};
	callback(only.userdata, call->domain, call->id, &data);
}

static void attach(void)
{
	static const struct standin_tool tool = { on_call, standin_record_work };
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
	typeof(standin_attach_tool) *attach_tool =
		driver ? dlsym(driver, "standin_attach_tool") : NULL;
	/* The real 13.2 overflows the stack. */
	if (!attach_tool)
		abort();
	attach_tool(&tool);
}

void standin_join_driver(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, attach);
}

void standin_cupti_state(struct standin_cupti_state *state)
{
	*state = (struct standin_cupti_state){ only.callback != NULL };
	for (int domain = 0; domain < DOMAINS; domain++) {
		for (int id = 0; id < IDS; id++)
			state->callbacks += only.is_enabled[domain][id];
	}
	standin_activity_state(state);
}

CUptiResult cuptiGetVersion(uint32_t *version)
{
	standin_join_driver();
	const char *other = getenv("STANDIN_CUPTI_VERSION");
	*version = other ? strtoul(other, NULL, 10) : CUPTI_API_VERSION;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *subscriber, CUpti_CallbackFunc callback,
			   void *userdata)
{
	standin_join_driver();
	CUpti_CallbackFunc none = NULL;
	if (!atomic_compare_exchange_strong(&only.callback, &none, callback))
		return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
	only.userdata = userdata;
	*subscriber = &only;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle subscriber)
{
	if (subscriber != &only || !only.callback)
		return CUPTI_ERROR_INVALID_PARAMETER;
	for (int domain = 0; domain < DOMAINS; domain++) {
		for (int id = 0; id < IDS; id++)
			only.is_enabled[domain][id] = false;
	}
	only.callback = NULL;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t cbid, const char **name)
{
	standin_join_driver();
	*name = (int)domain < DOMAINS && cbid < IDS ? names[domain][cbid] : NULL;
	return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle subscriber,
				CUpti_CallbackDomain domain, CUpti_CallbackId cbid)
{
	const char *name;
	if (subscriber != &only || !only.callback || cuptiGetCallbackName(domain, cbid, &name))
		return CUPTI_ERROR_INVALID_PARAMETER;
	only.is_enabled[domain][cbid] = enable;
	return CUPTI_SUCCESS;
}

/* It stalls every thread, and has crashed programs. */
CUptiResult cuptiFinalize(void)
{
	abort();
}
