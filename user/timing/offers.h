/* The socket on which the agents of a command hand their memory over. See agent/offer.h. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"

struct connection {
	int fd, pid;
	uint64_t since_ns;
};

/* With a `fd` of -1, it has nothing to offer. */
struct offers {
	int fd;
	VECTOR(struct connection) connections;
};

struct error *offers_listen(struct offers *offers, const char *name);
void offers_deinit(struct offers *offers);

/* Accepts who has come, and drops who has waited too long. */
void offers_accept(struct offers *offers, uint64_t now_ns);
/* Any user can connect, so only targets are listened to. `take` gets each descriptor. */
void offers_receive(struct offers *offers, bool (*is_target)(void *context, int pid),
		    void (*take)(void *context, int pid, int fd), void *context);
