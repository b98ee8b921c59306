#include "formats/perfetto/packet_matcher.h"

#include <limits.h>
#define ZSTD_STATIC_LINKING_ONLY
#include <zstd.h>

#include "formats/perfetto/fields.h"

enum {
	MIN_MATCH = 3,
	REPEATS = 3, /* zstd has short codes for the latest distances. */
	MAX_WINDOW_LOG = 26,
	HASH_BITS = 16,
	LONG_HASH_BYTES = 6,
	/* A packet is known by its head, if that leaves out its time and a value. */
	HEAD_BYTES = 16,
	TAIL_BYTES = 6,
	/* So near the next packet, its head is what there is to match. */
	NEAR_BYTES = 5,
	/* The search reads whole words, so it stops this far from the end. */
	MARGIN = 32,
	/* With so many at a repeated distance, others are rarely worth the search. */
	GOOD_BYTES = 8,
};

/* Prices, tuned on real traces. A match is cheaper than in truth, since most cannot be avoided. */
enum {
	LITERAL_BITS = 6,
	MATCH_BITS = 4,
	NEW_OFFSET_BITS = 4, /* And the offset's own. */
	ANY_SECOND_MATCH_BITS = 24,
	ANY_THIRD_MATCH_BITS = 16,
};

/* A distance at which many packets in a row agree will serve again, and is worth more. */
static const struct run_kind {
	size_t packets;
	int bonus_bits;
} run_kinds[] = { { 20, 12 }, { 7, 12 }, { 1, 0 } };

struct packet_start {
	uint32_t at, head_hash;
	/* Back to the latest run of each kind with the same heads as that from here on; or 0. */
	uint32_t offsets[ARRAY_SIZE(run_kinds)];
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
	/* By the hash of the bytes there. Only places near the start of a match are entered. */
	uint32_t latest_long[1 << HASH_BITS], latest_short[1 << HASH_BITS];
};

struct match {
	uint32_t start, length, offset;
	int bits; /* About what it costs, with the literals before it. */
};

struct choices {
	struct match items[REPEATS + ARRAY_SIZE(run_kinds) + 3];
	size_t count;
	uint32_t farthest_end;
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

static void find_runs(struct packet_matcher *matcher, size_t kind)
{
	enum { FACTOR = 0x01000193 };
	size_t run = run_kinds[kind].packets;
	struct packet_start *starts = matcher->starts.items;
	uint32_t *latest = memset(matcher->latest_long, 0, sizeof(matcher->latest_long));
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

/* The first match at that distance that starts within a few bytes. Its length is 0 if none does. */
static inline struct match match_near(const struct packet_matcher *matcher, uint32_t at,
				      uint32_t offset)
{
	if (offset - 1 >= at)
		return (struct match){ 0 };
	const uint64_t lows = 0x7f7f7f7f7f7f7f7fULL;
	uint64_t difference = word_at(matcher->bytes + at) ^ word_at(matcher->bytes + at - offset);
	/* The top bit of each byte that is equal. */
	uint64_t equal = ~(((difference & lows) + lows) | difference | lows);
	uint64_t runs = equal & equal >> 8 & equal >> 16;
	if (!runs)
		return (struct match){ 0 };
	uint32_t skip = __builtin_ctzll(runs) / 8;
	return (struct match){ at + skip, equal_bytes(matcher, at + skip, offset), offset,
			       (int)skip * LITERAL_BITS + MATCH_BITS };
}

static inline void consider(const struct packet_matcher *matcher, uint32_t at, uint32_t offset,
			    int offset_bits, struct choices *choices)
{
	struct match match = match_near(matcher, at, offset);
	uint32_t end = match.start + match.length;
	match.bits += offset_bits;
	if (!match.length || match.bits > (int)(end - at) * LITERAL_BITS)
		return;
	choices->items[choices->count++] = match;
	choices->farthest_end = MAX(choices->farthest_end, end);
}

static inline void consider_new(const struct packet_matcher *matcher, uint32_t at, uint32_t offset,
				int bonus_bits, struct choices *choices)
{
	if (offset != matcher->repeats[0] && offset != matcher->repeats[1])
		consider(matcher, at, offset,
			 NEW_OFFSET_BITS + 31 - __builtin_clz(offset | 1) - bonus_bits, choices);
}

/* About what it costs to get from the end of a match to `goal`. */
static int bits_to(const struct packet_matcher *matcher, const struct match *match, uint32_t goal)
{
	uint32_t end = match->start + match->length;
	int bits = MIN((int)(goal - end) * LITERAL_BITS, ANY_SECOND_MATCH_BITS);
	const uint32_t offsets[] = { match->offset,
				     matcher->repeats[match->offset == matcher->repeats[0]] };
	for (size_t i = 0;
	     bits > MATCH_BITS && i < ARRAY_SIZE(offsets) && end + MARGIN < matcher->size; i++) {
		struct match next = match_near(matcher, end, offsets[i]);
		int left = (int)(goal - MIN(goal, next.start + next.length));
		if (next.length)
			bits = MIN(bits,
				   next.bits + MIN(left * LITERAL_BITS, ANY_THIRD_MATCH_BITS));
	}
	return bits;
}

static inline void consider_latest(const struct packet_matcher *matcher, uint32_t at,
				   struct choices *choices)
{
	/* The byte at hand has ended a match, so it is most likely new. So may the next be. */
	uint32_t next = at + 1;
	uint64_t word = word_at(matcher->bytes + next);
	consider_new(matcher, at, next - matcher->latest_long[slot_of(word, LONG_HASH_BYTES)], 0,
		     choices);
	consider_new(matcher, at, next - matcher->latest_short[slot_of(word, MIN_MATCH)], 0,
		     choices);
	consider_new(matcher, at,
		     next + 1 - matcher->latest_long[slot_of(word >> 8, LONG_HASH_BYTES)], 0,
		     choices);
}

/* The one that gets most cheaply to where the longest ends. */
static struct match best_match(const struct packet_matcher *matcher, uint32_t at,
			       const struct packet_start *packet)
{
	struct choices choices;
	choices.count = choices.farthest_end = 0;
	for (int i = 0; i < REPEATS; i++)
		consider(matcher, at, matcher->repeats[i], i > 1, &choices);
	bool has_good_repeat = choices.farthest_end >= at + GOOD_BYTES;
	for (size_t kind = 0; kind < ARRAY_SIZE(run_kinds); kind++) {
		if (!kind || packet->offsets[kind] != packet->offsets[kind - 1])
			consider_new(matcher, at, packet->offsets[kind], run_kinds[kind].bonus_bits,
				     &choices);
	}
	if (!has_good_repeat)
		consider_latest(matcher, at, &choices);
	if (choices.count == 1)
		return choices.items[0];

	struct match best = { .bits = INT_MAX };
	for (struct match *match = choices.items; match < choices.items + choices.count; match++) {
		if (match->bits >= best.bits)
			continue;
		match->bits += bits_to(matcher, match, choices.farthest_end);
		if (match->bits < best.bits)
			best = *match;
	}
	return best;
}

static void remember(struct packet_matcher *matcher, uint32_t at)
{
	uint64_t word = word_at(matcher->bytes + at);
	matcher->latest_long[slot_of(word, LONG_HASH_BYTES)] = at;
	matcher->latest_short[slot_of(word, MIN_MATCH)] = at;
}

static void find_sequences(struct packet_matcher *matcher)
{
	memset(matcher->latest_long, 0, sizeof(matcher->latest_long));
	memset(matcher->latest_short, 0, sizeof(matcher->latest_short));
	memset(matcher->repeats, 0, sizeof(matcher->repeats));
	matcher->sequences.count = 0;
	const struct packet_start *packet = matcher->starts.items;
	for (uint32_t at = 0, covered = 0; at + MARGIN < matcher->size;) {
		while (packet[1].at <= at + NEAR_BYTES)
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
		{ ZSTD_c_windowLog, MAX_WINDOW_LOG },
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
	if (!matcher->zstd || !matcher->checker || packets.size > 1 << MAX_WINDOW_LOG)
		return false;
	matcher->bytes = packets.bytes;
	matcher->size = packets.size;
	find_starts(matcher);
	for (size_t kind = 0; kind < ARRAY_SIZE(run_kinds); kind++)
		find_runs(matcher, kind);
	find_sequences(matcher);
	return matcher->sequences.count && encode(matcher, frame_out);
}
