/* Streams the packets of a Perfetto trace, with its batches unpacked. */
#pragma once

#include "base/error.h"
#include "formats/perfetto/proto.h"

/* Also the limit for a batch once it is unpacked. */
enum { MAX_PACKET_BYTES = 64 << 20 };

/*
 * A trace that is cut short is read as far as it goes: `cut_bytes_out` is the size of the piece
 * after its last whole packet. An error from `visit` ends the reading, and is returned as it is.
 */
struct error *packet_reader_visit(const char *path,
				  struct error *(*visit)(void *context, struct proto_span packet),
				  void *context, uint64_t *cut_bytes_out);
