/*
 * Compresses a batch to a zstd frame, with a search for matches that is made for packets.
 *
 * A job repeats its steps, so its packets come again in the same order, but each with a few other
 * bytes: its time and its ids. That breaks every match after some ten bytes, and zstd's own search
 * then takes any near one. This search keeps to the distance of the step, which costs almost
 * nothing to name again, and finds that distance by the packets that follow.
 */
#pragma once

#include "formats/perfetto/proto.h"

struct packet_matcher;

struct packet_matcher *packet_matcher_create(void);
void packet_matcher_destroy(struct packet_matcher *matcher);
/* Takes whole packets. Returns false if the zstd at hand cannot make a sound frame this way. */
bool packet_matcher_compress(struct packet_matcher *matcher, struct proto_span packets,
			     byte_vector *frame_out);
