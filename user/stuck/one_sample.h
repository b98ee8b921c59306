/* Takes one perf sample of a thread that is on a CPU. That costs the thread one timer interrupt. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "bpf/stuck/tasks.h"

/*
 * Gives its registers in user space, and the bytes from its stack pointer on. The code is ETIMEDOUT
 * if it did not run in time.
 */
struct error *one_sample_take(int tid, struct task_registers *registers_out, byte_vector *stack);
