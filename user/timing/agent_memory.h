/*
 * gpuobs's end of an agent's shared memory. The target can write any of it at any time, so a record
 * is copied before it is looked at, and no position or size is taken on trust.
 */
#pragma once

#include <stdbool.h>

#include "agent/protocol.h"
#include "base/error.h"

struct agent_memory {
	int fd;
	struct agent_header *header;
	uint64_t clock_offset_ns; /* What the process's clock is ahead of the trace's. */
	uint64_t created_ns;
	uint32_t own_pid, session;
	bool is_nested; /* In a deeper PID namespace. */
	bool is_claimed;
	bool was_awake; /* From its creation until the claim. */
	uint64_t lease_end_ns, tail, lost;
};

/*
 * Takes the descriptor over. The error's code is ESRCH for what is not, or not yet, this process's
 * agent memory.
 */
struct error *agent_memory_create(int fd, int pid, struct agent_memory **memory_out);
/* A claimed agent goes dormant, and gets its pages back. Accepts NULL. */
void agent_memory_destroy(struct agent_memory *memory);

/* Wakes the agent. Returns false if another gpuobs has it. */
bool agent_memory_claim(struct agent_memory *memory, uint32_t wanted_hooks);
/* Returns when the lease had run out, if the agent has gone dormant meanwhile; or else 0. */
uint64_t agent_memory_renew(struct agent_memory *memory, uint64_t now_ns);
/* It can still be read. */
void agent_memory_let_sleep(struct agent_memory *memory);
/* Whether CUPTI has been switched as the last claim or sleep asked. True without CUDA. */
bool agent_memory_has_answered(const struct agent_memory *memory);

/*
 * Visits the whole records. Each is aligned, at least as long as its kind's structure, and followed
 * by a NUL. Returns how many were lost or damaged since the last read.
 */
uint64_t agent_memory_read(struct agent_memory *memory,
			   void (*visit)(void *context, const struct agent_record *record),
			   void *context);
