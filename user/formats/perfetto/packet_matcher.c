#include "formats/perfetto/packet_matcher.h"

#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include "formats/perfetto/fields.h"

#ifndef TUNE
#define TUNE(name, value) enum { name = value }
#endif
TUNE(COVERED_BITS, 5);
TUNE(LITERAL_BITS, 7);
TUNE(NEW_OFFSET_BITS, 5);
TUNE(STEP_BONUS_BITS, 8);
TUNE(LEAST_GAIN, 0);
TUNE(MAX_SKIP, 3);
TUNE(LONG_RUN, 48);
TUNE(SHORT_RUN, 8);
TUNE(REP_BITS, 1);
TUNE(LONG_HASH, 6);
TUNE(SKIP_BITS, 0);

enum {
	MIN_MATCH = 3,
	HASH_BITS = 16,
	HEAD_BYTES = 16,
	TAIL_BYTES = 6,
	MARGIN = 32,
	RUN_KINDS = 3,
	REPEATS = 3
};

struct packet_start {
	uint32_t at;
	uint32_t head_hash;
	uint32_t offsets[RUN_KINDS];
};

struct packet_matcher {
	ZSTD_CCtx *zstd;
	ZSTD_DCtx *checker;
	VECTOR(ZSTD_Sequence) sequences;
	VECTOR(struct packet_start) starts;
	byte_vector unpacked;
	const char *bytes;
	uint32_t size;
	uint32_t repeats[REPEATS];
	uint32_t latest[2][1 << HASH_BITS];
};

struct match {
	uint32_t start, length, offset;
	int gain;
};

struct packet_matcher *packet_matcher_create(void)
{
	struct packet_matcher *matcher = NEW(struct packet_matcher);
	matcher->zstd = ZSTD_createCCtx();
	matcher->checker = ZSTD_createDCtx();
	return matcher;
}

void packet_matcher_destroy(struct packet_matcher *matcher)
{
	if (!matcher)
		return;
	ZSTD_freeCCtx(matcher->zstd);
	ZSTD_freeDCtx(matcher->checker);
	vector_deinit(&matcher->sequences);
	vector_deinit(&matcher->starts);
	vector_deinit(&matcher->unpacked);
	free(matcher);
}

static inline uint64_t word_at(const char *at)
{
	uint64_t word;
	memcpy(&word, at, sizeof(word));
	return word;
}

static inline uint64_t mixed(uint64_t word)
{
	return word * 0x9e3779b97f4a7c15ULL;
}

static inline uint32_t slot_of(uint64_t word, unsigned int bytes)
{
	return mixed(word << (64 - 8 * bytes)) >> (64 - HASH_BITS);
}

static void find_starts(struct packet_matcher *matcher)
{
	matcher->starts.count = 0;
	struct proto_span rest = { matcher->bytes, matcher->size }, content;
	for (const char *at = rest.bytes;
	     rest.size >= MARGIN && proto_take_message(&rest, TRACE_PACKET, &content);
	     at = rest.bytes) {
		bool is_long = rest.bytes - at >= HEAD_BYTES + TAIL_BYTES;
		uint64_t more = is_long ? word_at(at + 8) : (uint16_t)word_at(at + 8);
		uint64_t hash = mixed(mixed(word_at(at)) >> 7 ^ more);
		vector_push(&matcher->starts,
			    (struct packet_start){ at - matcher->bytes, hash >> 32 });
	}
	vector_push(&matcher->starts, (struct packet_start){ matcher->size });
}

static void find_runs(struct packet_matcher *matcher, int kind, size_t run)
{
	enum { FACTOR = 0x01000193 };
	struct packet_start *starts = matcher->starts.items;
	uint32_t *latest = memset(matcher->latest[0], 0, sizeof(matcher->latest[0]));
	uint32_t hash = 0, oldest_factor = 1;
	for (size_t i = 0; i < run; i++)
		oldest_factor *= FACTOR;
	for (size_t i = 0; i < matcher->starts.count; i++) {
		hash = hash * FACTOR + starts[i].head_hash;
		if (i >= run)
			hash -= starts[i - run].head_hash * oldest_factor;
		if (i + 1 < run)
			continue;
		struct packet_start *first = &starts[i + 1 - run];
		uint32_t *slot = &latest[mixed(hash) >> (64 - HASH_BITS)];
		first->offsets[kind] = *slot ? first->at - *slot : 0;
		*slot = first->at;
	}
}

static inline uint32_t equal_bytes(const struct packet_matcher *matcher, uint32_t at,
				   uint32_t offset)
{
	const char *start = matcher->bytes + at, *last = matcher->bytes + matcher->size - 8;
	const char *next = start;
	for (; next <= last; next += 8) {
		uint64_t difference = word_at(next) ^ word_at(next - offset);
		if (difference)
			return next - start + __builtin_ctzll(difference) / 8;
	}
	return next - start;
}

static inline void consider(const struct packet_matcher *matcher, uint32_t at, uint32_t offset,
			    int offset_bits, struct match *best)
{
	if (offset - 1 >= at)
		return;
	const uint64_t lows = 0x7f7f7f7f7f7f7f7fULL;
	uint64_t difference = word_at(matcher->bytes + at) ^ word_at(matcher->bytes + at - offset);
	uint64_t equal = ~(((difference & lows) + lows) | difference | lows);
	uint64_t runs = equal & equal >> 8 & equal >> 16;
	if (!runs)
		return;
	uint32_t skip = __builtin_ctzll(runs) / 8;
	if (skip > (uint32_t)MAX_SKIP)
		return;
	uint32_t length = equal_bytes(matcher, at + skip, offset);
	int gain = (int)(skip + length) * COVERED_BITS - (int)skip * LITERAL_BITS - offset_bits;
	if (gain > best->gain)
		*best = (struct match){ at + skip, length, offset, gain };
}

static inline int bits_of_new(uint32_t offset)
{
	return NEW_OFFSET_BITS + 31 - __builtin_clz(offset | 1);
}

static struct match best_match(struct packet_matcher *matcher, uint32_t at,
			       const struct packet_start *packet)
{
	struct match best = { .gain = LEAST_GAIN };
	for (int i = 0; i < REPEATS; i++)
		consider(matcher, at, matcher->repeats[i], i * REP_BITS, &best);
	for (int kind = 0; kind < RUN_KINDS; kind++) {
		uint32_t offset = packet->offsets[kind];
		consider(matcher, at, offset,
			 bits_of_new(offset) - STEP_BONUS_BITS * (RUN_KINDS - 1 - kind) / 2, &best);
	}
	for (uint32_t next = at; next < at + 3; next++) {
		uint64_t word = word_at(matcher->bytes + next);
		uint32_t offset = next - matcher->latest[0][slot_of(word, LONG_HASH)];
		consider(matcher, at, offset, bits_of_new(offset), &best);
		offset = next - matcher->latest[1][slot_of(word, MIN_MATCH)];
		consider(matcher, at, offset, bits_of_new(offset), &best);
	}
	return best;
}

static void remember(struct packet_matcher *matcher, uint32_t at)
{
	uint64_t word = word_at(matcher->bytes + at);
	matcher->latest[0][slot_of(word, LONG_HASH)] = at;
	matcher->latest[1][slot_of(word, MIN_MATCH)] = at;
}

static void find_sequences(struct packet_matcher *matcher)
{
	memset(matcher->latest, 0, sizeof(matcher->latest));
	memset(matcher->repeats, 0, sizeof(matcher->repeats));
	matcher->sequences.count = 0;
	const struct packet_start *packet = matcher->starts.items;
	for (uint32_t at = 0, covered = 0; at + MARGIN < matcher->size;) {
		while (packet[1].at <= at + MAX_SKIP)
			packet++;
		struct match match = best_match(matcher, at, packet);
		if (!match.length) {
			remember(matcher, at++);
			continue;
		}
		for (; at <= match.start + 1; at++)
			remember(matcher, at);
		vector_push(&matcher->sequences,
			    (ZSTD_Sequence){ match.offset, match.start - covered, match.length });
		at = covered = match.start + match.length;
		uint32_t *repeats = matcher->repeats;
		if (match.offset == repeats[0])
			continue;
		repeats[2] = match.offset == repeats[1] ? repeats[2] : repeats[1];
		repeats[1] = repeats[0];
		repeats[0] = match.offset;
	}
}

/* zstd calls this function experimental, so each frame is unpacked again and compared. */
static bool encode(struct packet_matcher *matcher, byte_vector *frame)
{
	static const int parameters[][2] = {
		{ ZSTD_c_strategy, ZSTD_lazy2 }, /* It chooses its tables by their cost. */
		{ ZSTD_c_minMatch, MIN_MATCH },
		{ ZSTD_c_windowLog, 26 },
		{ ZSTD_c_checksumFlag, 1 },
	};
	ZSTD_CCtx_reset(matcher->zstd, ZSTD_reset_session_only);
	for (size_t i = 0; i < ARRAY_SIZE(parameters); i++)
		ZSTD_CCtx_setParameter(matcher->zstd, parameters[i][0], parameters[i][1]);
	frame->count = 0;
	vector_reserve(frame, ZSTD_compressBound(matcher->size));
	size_t size = ZSTD_compressSequences(matcher->zstd, frame->items, frame->capacity,
					     matcher->sequences.items, matcher->sequences.count,
					     matcher->bytes, matcher->size);
	if (ZSTD_isError(size))
		return false;
	frame->count = size;
	vector_reserve(&matcher->unpacked, matcher->size);
	return ZSTD_decompressDCtx(matcher->checker, matcher->unpacked.items, matcher->size,
				   frame->items, size) == matcher->size &&
	       !memcmp(matcher->unpacked.items, matcher->bytes, matcher->size);
}

bool packet_matcher_compress(struct packet_matcher *matcher, struct proto_span packets,
			     byte_vector *frame_out)
{
	if (!matcher->zstd || !matcher->checker || packets.size > 1 << 26)
		return false;
	matcher->bytes = packets.bytes;
	matcher->size = packets.size;
	find_starts(matcher);
	const size_t runs[RUN_KINDS] = { LONG_RUN, SHORT_RUN, 1 };
	for (int kind = 0; kind < RUN_KINDS; kind++)
		find_runs(matcher, kind, runs[kind]);
	find_sequences(matcher);
	return matcher->sequences.count && encode(matcher, frame_out);
}
