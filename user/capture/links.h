/*
 * Attaches the programs to sites in one file, for one process. Closing the links removes the
 * probes.
 */
#pragma once

#include <stdint.h>

#include "base/vector.h"
#include "capture/programs.h"

struct site {
	uint64_t file_offset;
	uint16_t probe;
	uint16_t flags; /* RECORD_TIMED gives it a return probe. */
};

typedef VECTOR(struct site) site_vector;

struct link_owner {
	int pid;
	uint16_t generation;
};

/* Appends to `link_fds`. After a failure, it holds the links that were made until then. */
struct error *links_attach(const struct programs *programs, struct link_owner owner, int file_fd,
			   const site_vector *sites, int_vector *link_fds);

/* The same for a program of its own, which runs at the entry of every site. */
struct error *links_attach_program(const struct programs *programs, int program_fd,
				   struct link_owner owner, int file_fd, const site_vector *sites,
				   int_vector *link_fds);

/* Each close waits for the kernel, so this does many at once. It empties the vector. */
void links_close(int_vector *link_fds);
