/* Unpacks a trace's batches. A second thread works on the next one while the last is read. */
#pragma once

#include "formats/perfetto/packet_reader.h"

struct unpacker;

struct unpacker *unpacker_create(void);
void unpacker_destroy(struct unpacker *unpacker);

/*
 * Lends the batch's packets until the next call, or returns false if it is corrupt or too large.
 * `next` may be NULL. Otherwise it is that call's batch, and its bytes must stay until then.
 */
bool unpacker_unpack(struct unpacker *unpacker, const struct packet *batch,
		     const struct packet *next, struct proto_span *packets_out);
