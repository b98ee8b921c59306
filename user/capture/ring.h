/*
 * The consumer's side of the BPF ring.
 *
 * Unlike libbpf's, it can leave a record for later, tells the kernel of its progress in large
 * steps, and maps the ring once and not twice.
 */
#pragma once

#include <stdint.h>

#include "capture/programs.h"

struct ring;

struct error *ring_create(const struct programs *programs, struct ring **ring_out);
void ring_destroy(struct ring *ring);

/* Becomes readable when the programs ask for a drain. */
int ring_fd(const struct ring *ring);
bool ring_is_empty(const struct ring *ring);

/*
 * Visits records until `visit` returns false, which leaves that record in the ring. Returns false
 * if it had to stop at a record that is still being written.
 */
bool ring_drain(struct ring *ring,
		bool (*visit)(void *context, const struct record_header *record, size_t size),
		void *context);
