/*
 * The agent's end of the shared memory. Any thread may call these, and none waits for gpuobs.
 *
 * The agent runs inside other people's programs. It prints nothing, keeps no descriptor, and holds
 * no lock of its own while the program's call is passed on.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <time.h>

#include "agent/protocol.h"

#define EXPORTED __attribute__((visibility("default")))

/* Never NULL. Without shared memory, it is a header that nobody wakes. */
extern __attribute__((visibility("hidden"))) struct agent_header *_Atomic channel;

/* Each hook calls this when its vendor's library enters it. */
void channel_open(enum agent_hook hook);

/* All that a call pays while the agent is dormant. */
static inline bool channel_is_dormant(void)
{
	const struct agent_header *header = atomic_load_explicit(&channel, memory_order_acquire);
	return __builtin_expect(
		!atomic_load_explicit(&header->awake_until_ns, memory_order_relaxed), true);
}

static inline uint64_t read_clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* The time, or 0 unless that hook is to record. It goes dormant if the lease has run out. */
uint64_t channel_time_if_awake(enum agent_hook hook);

/* Fills the record's head in. Returns false if the ring is full, which is counted. */
bool channel_send(enum agent_record_kind kind, struct agent_record *record, size_t size,
		  const void *rest, size_t rest_size);

/* Whether gpuobs has been told of that thing in this session. It may forget, but never invents. */
bool channel_has_told(uint64_t id);
void channel_note_told(uint64_t id);
/* Returns the id that stands for the text in records; 0 for NULL, or if it could not be sent. */
uint64_t channel_name(const char *text);

/* Never 0. */
uint64_t hash_text(const char *text, size_t size);
