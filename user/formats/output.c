#include "formats/output.h"

#include <zlib.h>
#include <zstd.h>

#include "base/vector.h"

enum { BUFFER_BYTES = 256 << 10, GZIP_ONLY = MAX_WBITS + 16, GZIP_LEVEL = 4, GZIP_MEMORY = 8 };

struct output {
	struct output_file *file;
	enum packing packing;
	struct error *failure;
	z_stream gzip;
	ZSTD_CCtx *zstd;
	size_t size;
	char plain[BUFFER_BYTES], packed[BUFFER_BYTES];
};

struct output *output_create(struct output_file *file, enum packing packing)
{
	struct output *output = NEW(struct output);
	output->file = file;
	output->packing = packing;
	/* Both fail only for lack of memory. */
	if (packing == PACKING_GZIP &&
	    deflateInit2(&output->gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_ONLY, GZIP_MEMORY,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		abort();
	if (packing == PACKING_ZSTD) {
		output->zstd = ZSTD_createCCtx();
		if (!output->zstd)
			abort();
		ZSTD_CCtx_setParameter(output->zstd, ZSTD_c_checksumFlag, 1);
	}
	return output;
}

static void append(struct output *output, const char *bytes, size_t size)
{
	if (size && !output->failure)
		output->failure = output_file_append(output->file, bytes, size);
}

static void flush_gzip(struct output *output, bool is_last)
{
	z_stream *gzip = &output->gzip;
	gzip->next_in = (Bytef *)output->plain;
	gzip->avail_in = output->size;
	do {
		gzip->next_out = (Bytef *)output->packed;
		gzip->avail_out = BUFFER_BYTES;
		deflate(gzip, is_last ? Z_FINISH : Z_NO_FLUSH);
		append(output, output->packed, BUFFER_BYTES - gzip->avail_out);
	} while (!gzip->avail_out);
}

static void flush_zstd(struct output *output, bool is_last)
{
	ZSTD_inBuffer in = { output->plain, output->size, 0 };
	for (size_t left = 1; !output->failure && (is_last ? left : in.pos < in.size);) {
		ZSTD_outBuffer out = { output->packed, BUFFER_BYTES, 0 };
		left = ZSTD_compressStream2(output->zstd, &out, &in,
					    is_last ? ZSTD_e_end : ZSTD_e_continue);
		if (ZSTD_isError(left))
			output->failure = error_create("zstd failed: %s", ZSTD_getErrorName(left));
		append(output, output->packed, out.pos);
	}
}

static void flush(struct output *output, bool is_last)
{
	if (output->packing == PACKING_NONE || output->failure)
		append(output, output->plain, output->size);
	else if (output->packing == PACKING_GZIP)
		flush_gzip(output, is_last);
	else
		flush_zstd(output, is_last);
	output->size = 0;
}

void output_write(struct output *output, const void *bytes, size_t size)
{
	for (const char *rest = bytes; size;) {
		size_t piece = MIN(size, BUFFER_BYTES - output->size);
		memcpy(output->plain + output->size, rest, piece);
		output->size += piece;
		rest += piece;
		size -= piece;
		if (output->size == BUFFER_BYTES)
			flush(output, false);
	}
}

struct error *output_finish(struct output *output)
{
	flush(output, true);
	struct error *err = output->failure;
	if (output->packing == PACKING_GZIP)
		deflateEnd(&output->gzip);
	ZSTD_freeCCtx(output->zstd);
	free(output);
	return err;
}
