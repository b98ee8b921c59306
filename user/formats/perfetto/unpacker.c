#include "formats/perfetto/unpacker.h"

#include <pthread.h>
#include <semaphore.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "formats/perfetto/batch_writer.h"
#include "formats/perfetto/fields.h"

enum {
	FIRST_BYTES = 16 << 10,
	/* A batch that is larger is unpacked again, when its turn comes. */
	AHEAD_BYTES = LARGE_BATCH_BYTES + BATCH_BYTES,
	/* One that is smaller is not worth two switches of thread. */
	LEAST_PACKED_BYTES = 4 << 10,
};

/* In place of a size. */
#define CORRUPT SIZE_MAX
#define TOO_LARGE (SIZE_MAX - 1)

struct unpacker {
	char *buffer;
	size_t capacity;
	ZSTD_DCtx *zstd;

	pthread_t thread;
	bool has_thread, is_ahead;
	sem_t asked, answered;
	struct packet wanted; /* An empty one ends the thread. */
	char *ahead, *lent;
	size_t ahead_size;
};

static size_t inflate_batch(struct proto_span packed, char *out, size_t capacity)
{
	enum { ZLIB_OR_GZIP = MAX_WBITS + 32 };
	z_stream stream = {
		.next_in = (Bytef *)packed.bytes,
		.avail_in = packed.size,
		.next_out = (Bytef *)out,
		.avail_out = capacity,
	};
	if (inflateInit2(&stream, ZLIB_OR_GZIP) != Z_OK)
		return CORRUPT;
	size_t size = inflate(&stream, Z_FINISH) == Z_STREAM_END ? stream.total_out
		      : stream.avail_out			 ? CORRUPT
								 : TOO_LARGE;
	inflateEnd(&stream);
	return size;
}

/* Returns the size. The two threads never call it at once. */
static size_t unpack(struct unpacker *unpacker, const struct packet *batch, char *out,
		     size_t capacity)
{
	if (batch->payload_field != PACKET_ZSTD_BATCH)
		return inflate_batch(batch->payload, out, capacity);
	if (!unpacker->zstd && !(unpacker->zstd = ZSTD_createDCtx()))
		return CORRUPT;
	size_t size = ZSTD_decompressDCtx(unpacker->zstd, out, capacity, batch->payload.bytes,
					  batch->payload.size);
	if (!ZSTD_isError(size))
		return size;
	return ZSTD_getErrorCode(size) == ZSTD_error_dstSize_tooSmall ? TOO_LARGE : CORRUPT;
}

static void wait_for(sem_t *semaphore)
{
	while (sem_wait(semaphore))
		continue;
}

static void *work_ahead(void *context)
{
	struct unpacker *unpacker = context;
	for (wait_for(&unpacker->asked); unpacker->wanted.payload_field;
	     wait_for(&unpacker->asked)) {
		unpacker->ahead_size =
			unpack(unpacker, &unpacker->wanted, unpacker->ahead, AHEAD_BYTES);
		sem_post(&unpacker->answered);
	}
	return NULL;
}

struct unpacker *unpacker_create(void)
{
	struct unpacker *unpacker = NEW(struct unpacker);
	sem_init(&unpacker->asked, 0, 0);
	sem_init(&unpacker->answered, 0, 0);
	return unpacker;
}

void unpacker_destroy(struct unpacker *unpacker)
{
	if (unpacker->is_ahead)
		wait_for(&unpacker->answered);
	if (unpacker->has_thread) {
		unpacker->wanted = (struct packet){ 0 };
		sem_post(&unpacker->asked);
		pthread_join(unpacker->thread, NULL);
	}
	sem_destroy(&unpacker->asked);
	sem_destroy(&unpacker->answered);
	ZSTD_freeDCtx(unpacker->zstd);
	free(unpacker->buffer);
	free(unpacker->ahead);
	free(unpacker->lent);
	free(unpacker);
}

/* Without a thread, each batch is unpacked in its turn. */
static void ask(struct unpacker *unpacker, const struct packet *next)
{
	if (!unpacker->has_thread)
		unpacker->has_thread =
			!pthread_create(&unpacker->thread, NULL, work_ahead, unpacker);
	if (!unpacker->has_thread)
		return;
	if (!unpacker->ahead)
		unpacker->ahead = must_realloc(NULL, AHEAD_BYTES, 1);
	unpacker->wanted = *next;
	unpacker->is_ahead = true;
	sem_post(&unpacker->asked);
}

static struct proto_span unpack_now(struct unpacker *unpacker, const struct packet *batch)
{
	size_t size = unpacker->buffer
			      ? unpack(unpacker, batch, unpacker->buffer, unpacker->capacity)
			      : TOO_LARGE;
	while (size == TOO_LARGE && unpacker->capacity < MAX_PACKET_BYTES) {
		unpacker->capacity =
			MIN(MAX(4 * unpacker->capacity, FIRST_BYTES), MAX_PACKET_BYTES);
		free(unpacker->buffer);
		unpacker->buffer = must_realloc(NULL, unpacker->capacity, 1);
		size = unpack(unpacker, batch, unpacker->buffer, unpacker->capacity);
	}
	return (struct proto_span){ unpacker->buffer, size };
}

bool unpacker_unpack(struct unpacker *unpacker, const struct packet *batch,
		     const struct packet *next, struct proto_span *packets_out)
{
	*packets_out = (struct proto_span){ NULL, TOO_LARGE };
	if (unpacker->is_ahead) {
		wait_for(&unpacker->answered);
		unpacker->is_ahead = false;
		*packets_out = (struct proto_span){ unpacker->ahead, unpacker->ahead_size };
		char *spare = unpacker->lent;
		unpacker->lent = unpacker->ahead;
		unpacker->ahead = spare;
	}
	if (packets_out->size == TOO_LARGE)
		*packets_out = unpack_now(unpacker, batch);
	if (next && next->payload.size >= LEAST_PACKED_BYTES)
		ask(unpacker, next);
	return packets_out->size < TOO_LARGE;
}
