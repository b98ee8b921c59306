/* Reads the name and the stack of each call back from a trace that gpuobs wrote. */
#pragma once

#include "base/error.h"
#include "event/event.h"

struct call_reading {
	uint64_t calls;
	uint64_t lost_calls; /* By the trace's own account. */
	uint64_t cut_bytes;  /* See packet_reader_visit. */
};

/* `stack` is NULL for a call without one. */
struct error *call_reader_visit(const char *path,
				void (*visit)(void *context, const struct stack *stack,
					      const char *name),
				void *context, struct call_reading *reading_out);
