/*
 * Tells which of the watched processes a signal has ended. A process may come to be watched a
 * little after its death, since its calls take time to reach a sink. For the event thread.
 */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"
#include "bpf/flight/deaths.h"

/* Why a process is watched. */
enum watch_reason { WATCH_NAMED = 1, WATCH_HAS_RUNTIME = 2, WATCH_HAS_CALLED = 4 };

struct deaths;
typedef VECTOR(struct death) death_vector;

struct error *deaths_create(struct deaths **deaths_out);

/* All of these accept NULL. */
void deaths_destroy(struct deaths *deaths);
void deaths_watch(struct deaths *deaths, int pid, enum watch_reason reason);
/* Appends each death once. Those of strangers from before `settled_ns` are dropped. */
void deaths_take(struct deaths *deaths, uint64_t settled_ns, death_vector *taken);
/* Now and then: stops watching what has ended in another way. */
void deaths_forget_ended(struct deaths *deaths);
