/*
 * Writes to standard output without waiting for its reader, because the loop that draws also keeps
 * the probes within their budget.
 */
#pragma once

#include "base/vector.h"

/* A zeroed one is ready. */
struct outlet {
	byte_vector pending;
	int failure; /* An errno value once nothing can be written; EPIPE if the reader has left. */
};

/* Writes what can be written now. Returns true if nothing is pending any more. */
bool outlet_flush(struct outlet *outlet);
/* Waits until all is written, the time is over (-1: never), or `stop_fd` (or -1) is readable. */
void outlet_finish(struct outlet *outlet, int stop_fd, int timeout_ms);
