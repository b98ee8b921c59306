#include "formats/unpacking.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "formats/output.h"

enum { PACKED_BYTES = 64 << 10, MAGIC_BYTES = 4, GZIP_ONLY = MAX_WBITS + 16 };

struct unpacking {
	int fd, read_error;
	enum packing packing;
	bool is_drained, is_inside; /* The latter: within a member or frame. */
	char *problem;
	uint64_t read_bytes;
	z_stream gzip;
	ZSTD_DCtx *zstd;
	size_t start, end;
	unsigned char packed[PACKED_BYTES];
};

static size_t read_some(struct unpacking *unpacking, void *buffer, size_t size)
{
	while (!unpacking->is_drained) {
		ssize_t got = read(unpacking->fd, buffer, size);
		if (got > 0) {
			unpacking->read_bytes += (size_t)got;
			return (size_t)got;
		}
		if (got < 0 && errno == EAGAIN) {
			poll(&(struct pollfd){ unpacking->fd, POLLIN }, 1, -1);
		} else if (!got || errno != EINTR) {
			unpacking->read_error = got ? errno : 0;
			unpacking->is_drained = true;
		}
	}
	if (unpacking->read_error && !unpacking->problem)
		unpacking->problem =
			must_format("cannot be read past byte %" PRIu64 ": %s",
				    unpacking->read_bytes, strerror(unpacking->read_error));
	return 0;
}

/* Returns whether that many packed bytes are at hand. */
static bool fill(struct unpacking *unpacking, size_t wanted)
{
	while (unpacking->end - unpacking->start < wanted && !unpacking->is_drained) {
		unpacking->end -= unpacking->start;
		memmove(unpacking->packed, unpacking->packed + unpacking->start, unpacking->end);
		unpacking->start = 0;
		unpacking->end += read_some(unpacking, unpacking->packed + unpacking->end,
					    PACKED_BYTES - unpacking->end);
	}
	return unpacking->end - unpacking->start >= wanted;
}

static enum packing packing_at(const unsigned char *bytes)
{
	if (!memcmp(bytes, "\x1f\x8b\x08", 3))
		return PACKING_GZIP;
	/* pzstd begins with a frame that is to be skipped. */
	bool is_skippable = (bytes[0] & 0xf0) == 0x50 && !memcmp(bytes + 1, "\x2a\x4d\x18", 3);
	return is_skippable || !memcmp(bytes, "\x28\xb5\x2f\xfd", 4) ? PACKING_ZSTD : PACKING_NONE;
}

struct unpacking *unpacking_create(int fd)
{
	struct unpacking *unpacking = NEW(struct unpacking);
	unpacking->fd = fd;
	if (fill(unpacking, MAGIC_BYTES))
		unpacking->packing = packing_at(unpacking->packed);
	if (unpacking->packing == PACKING_GZIP && inflateInit2(&unpacking->gzip, GZIP_ONLY) != Z_OK)
		abort();
	if (unpacking->packing == PACKING_ZSTD) {
		unpacking->zstd = ZSTD_createDCtx();
		if (!unpacking->zstd)
			abort();
		ZSTD_DCtx_setParameter(unpacking->zstd, ZSTD_d_windowLogMax, MAX_ZSTD_WINDOW_LOG);
	}
	return unpacking;
}

void unpacking_destroy(struct unpacking *unpacking)
{
	if (unpacking->packing == PACKING_GZIP)
		inflateEnd(&unpacking->gzip);
	ZSTD_freeDCtx(unpacking->zstd);
	free(unpacking->problem);
	free(unpacking);
}

static void note_damage(struct unpacking *unpacking, const char *what)
{
	unpacking->problem =
		must_format("is damaged at byte %" PRIu64 " of its %s packing: %s",
			    unpacking_position(unpacking), unpacking->zstd ? "zstd" : "gzip", what);
}

static size_t step_gzip(struct unpacking *unpacking, char *buffer, size_t size)
{
	z_stream *gzip = &unpacking->gzip;
	gzip->next_in = unpacking->packed + unpacking->start;
	gzip->avail_in = unpacking->end - unpacking->start;
	gzip->next_out = (Bytef *)buffer;
	gzip->avail_out = MIN(size, UINT32_MAX);
	int result = inflate(gzip, Z_NO_FLUSH);
	unpacking->start = unpacking->end - gzip->avail_in;
	unpacking->is_inside = result != Z_STREAM_END;
	if (result == Z_STREAM_END)
		inflateReset(gzip);
	else if (result != Z_OK && result != Z_BUF_ERROR)
		note_damage(unpacking, gzip->msg ? gzip->msg : zError(result));
	return (char *)gzip->next_out - buffer;
}

static size_t step_zstd(struct unpacking *unpacking, void *buffer, size_t size)
{
	ZSTD_inBuffer in = { unpacking->packed, unpacking->end, unpacking->start };
	ZSTD_outBuffer out = { buffer, size, 0 };
	/* A call that fails does not say what it has unpacked, so each gets one block at most. */
	out.size = MIN(size, ZSTD_BLOCKSIZE_MAX);
	size_t result = ZSTD_decompressStream(unpacking->zstd, &out, &in);
	unpacking->start = in.pos;
	unpacking->is_inside = result;
	if (ZSTD_getErrorCode(result) == ZSTD_error_frameParameter_windowTooLarge)
		unpacking->problem = must_format("is packed with a window of over %d MiB; unpack "
						 "it with `zstd -d --long=31`",
						 1 << (MAX_ZSTD_WINDOW_LOG - 20));
	else if (ZSTD_isError(result))
		note_damage(unpacking, ZSTD_getErrorName(result));
	return out.pos;
}

/* Tape drives and crashes leave zeros after a member or frame. Returns whether more follows. */
static bool skip_zeros(struct unpacking *unpacking)
{
	while (fill(unpacking, 1) && !unpacking->packed[unpacking->start])
		unpacking->start++;
	return unpacking->start < unpacking->end;
}

static size_t read_plain(struct unpacking *unpacking, char *buffer, size_t size)
{
	size_t held = MIN(size, unpacking->end - unpacking->start);
	memcpy(buffer, unpacking->packed + unpacking->start, held);
	unpacking->start += held;
	return held ? held : read_some(unpacking, buffer, size);
}

size_t unpacking_read(struct unpacking *unpacking, char *buffer, size_t size)
{
	if (unpacking->packing == PACKING_NONE)
		return size ? read_plain(unpacking, buffer, size) : 0;
	while (size && !unpacking->problem && (unpacking->is_inside || skip_zeros(unpacking))) {
		bool has_more = fill(unpacking, 1);
		size_t got = unpacking->zstd ? step_zstd(unpacking, buffer, size)
					     : step_gzip(unpacking, buffer, size);
		if (got)
			return got;
		if (!has_more && !unpacking->problem)
			unpacking->problem = must_format(
				"is cut short: its %s packing breaks off at byte %" PRIu64,
				unpacking->zstd ? "zstd" : "gzip", unpacking->read_bytes);
	}
	return 0;
}

bool unpacking_is_packed(const struct unpacking *unpacking)
{
	return unpacking->packing != PACKING_NONE;
}

uint64_t unpacking_position(const struct unpacking *unpacking)
{
	return unpacking->read_bytes - (unpacking->end - unpacking->start);
}

const char *unpacking_problem(const struct unpacking *unpacking)
{
	return unpacking->problem;
}

int unpacking_read_error(const struct unpacking *unpacking)
{
	return unpacking->read_error;
}
