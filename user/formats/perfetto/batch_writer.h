/*
 * Packs trace packets into compressed batches, and writes each batch whole or not at all. A file
 * that is cut off at any moment therefore opens, and lacks only its last batch.
 */
#pragma once

#include "base/output_file.h"
#include "formats/perfetto/proto.h"

enum compression { COMPRESSION_ZSTD, COMPRESSION_DEFLATE, COMPRESSION_NONE };

/* Perfetto asks for batches under 512 KB. */
enum { BATCH_BYTES = 480 << 10 };
/* Where the size after compression is watched, as in batch_packer.h. */
enum { LARGE_BATCH_BYTES = 4 << 20 };

/*
 * The packets that tell an old viewer why a zstd trace looks empty have this sequence to
 * themselves.
 */
enum { NOTICE_SEQUENCE_ID = 0x7a737464 };

struct batch_writer {
	byte_vector packets; /* The caller appends whole packets here. */
	struct output_file *file;
	enum compression compression;
	uint64_t max_file_bytes;
	byte_vector compressed, framed;
	void *zstd;
	int zstd_level, zstd_window_log;
};

void batch_writer_init(struct batch_writer *writer, struct output_file *file,
		       enum compression compression, uint64_t max_file_bytes);
void batch_writer_deinit(struct batch_writer *writer);

/* Must come before the first flush. It writes nothing unless the compression is zstd. */
struct error *batch_writer_put_notice(struct batch_writer *writer, uint64_t time_ns);
/* The steps of a flush: the first fills `compressed`, and the second adds that to `framed`. */
struct error *batch_writer_compress(struct batch_writer *writer, struct proto_span packets);
void batch_writer_frame(struct batch_writer *writer);
/* Empties `packets`. A batch that would pass max_file_bytes is dropped, with the code ERANGE. */
struct error *batch_writer_flush(struct batch_writer *writer);
