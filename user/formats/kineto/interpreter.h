/*
 * Turns the PyTorch profiler's slices into calls, stacks and device work, for the sinks that know
 * only those. Any other event passes through. EVENT_END brings out what it has held back.
 */
#pragma once

#include "event/event.h"

struct interpreter;

struct interpreter *interpreter_create(struct sink next);
void interpreter_destroy(struct interpreter *interpreter);
struct sink interpreter_sink(struct interpreter *interpreter);
