/*
 * The sequence of foreign events, and their arguments.
 *
 * A packet has first what it shares with others of its name, then its large numbers, which are
 * mostly ids, and last its time. So what it repeats is in one piece, for packet_matcher.h to find.
 */
#pragma once

#include "formats/perfetto/foreign_schema.h"
#include "formats/perfetto/sequence.h"

/* Zeroed, but for the two pointers. */
struct foreign_sequence {
	byte_vector *out;
	uint32_t *last_id; /* Of the whole trace's sequences and tracks. */
	struct sequence base;
	size_t interned_bytes;
};

/* Both for a whole packet. Once much is interned, the next starts another sequence. */
size_t foreign_packet_open(struct foreign_sequence *sequence, uint64_t time_ns);
void foreign_packet_close(struct foreign_sequence *sequence, size_t packet, uint64_t time_ns);

static inline uint64_t foreign_intern(struct foreign_sequence *sequence, unsigned int table,
				      const struct hashed_text *text)
{
	return intern_keyed_text(&sequence->base.interning, table, text->hash, text->text);
}

/* As those of a TrackEvent, or of a GpuRenderStageEvent's launch. */
void foreign_put_args(struct foreign_sequence *sequence, struct foreign_args args, bool is_of_work);
