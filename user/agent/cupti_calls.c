#include "agent/cupti_calls.h"

#include <string.h>

uint8_t cupti_kind_of_call(const char *name)
{
	if (strstr(name, "GraphLaunch") || (strstr(name, "Launch") && strstr(name, "MultiDevice")))
		return AGENT_WORK_GRAPH;
	if (strstr(name, "Graph") || strstr(name, "HostFunc"))
		return CUPTI_CALL_IS_NOT_WORK;
	if (strstr(name, "cuLaunch") || strstr(name, "cudaLaunch"))
		return AGENT_WORK_KERNEL;
	return strstr(name, "Memcpy") || strstr(name, "Memset") ? AGENT_WORK_COPY
								: CUPTI_CALL_IS_NOT_WORK;
}
