/* Tells which of CUPTI's callbacks submit work. By name, since the ids grow with each release. */
#pragma once

#include "agent/protocol.h"

enum { CUPTI_CALL_IS_NOT_WORK = AGENT_WORK_KINDS };

/* An agent_work_kind, in which a memset is a copy; or CUPTI_CALL_IS_NOT_WORK. */
uint8_t cupti_kind_of_call(const char *name);
