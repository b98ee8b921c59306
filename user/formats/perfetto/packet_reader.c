#include "formats/perfetto/packet_reader.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "formats/perfetto/fields.h"

enum { READ_BYTES = 1 << 20, PACKET_TAG = TRACE_PACKET << 3 | WIRE_BYTES };

struct reader {
	const char *path;
	struct error *(*visit)(void *context, struct proto_span packet);
	void *context;
	uint64_t position; /* In the file, of the packet at hand. */
	char *batch;	   /* MAX_PACKET_BYTES, of which only the part in use is ever touched. */
};

static struct error *damage(const struct reader *reader, const char *what)
{
	if (!reader->position)
		return error_create("%s is not a Perfetto trace", reader->path);
	return error_create("%s is damaged at byte %" PRIu64 ": %s; `head -c %" PRIu64
			    "` keeps what comes before",
			    reader->path, reader->position, what, reader->position);
}

static bool inflate_batch(struct proto_span packed, char *out, size_t *size_out)
{
	enum { ZLIB_OR_GZIP = MAX_WBITS + 32 };
	z_stream stream = {
		.next_in = (Bytef *)packed.bytes,
		.avail_in = packed.size,
		.next_out = (Bytef *)out,
		.avail_out = MAX_PACKET_BYTES,
	};
	if (inflateInit2(&stream, ZLIB_OR_GZIP) != Z_OK)
		return false;
	bool whole = inflate(&stream, Z_FINISH) == Z_STREAM_END;
	*size_out = stream.total_out;
	inflateEnd(&stream);
	return whole;
}

/* Returns false if the packet is malformed. Without a batch, batch_out->number is 0. */
static bool find_batch(struct proto_span packet, struct proto_field *batch_out)
{
	*batch_out = (struct proto_field){ 0 };
	for (struct proto_field field; proto_read_field(&packet, &field);) {
		if (field.number == PACKET_ZSTD_BATCH || field.number == PACKET_DEFLATE_BATCH)
			*batch_out = field;
	}
	return !packet.size;
}

static struct error *visit_batch(const struct reader *reader, const struct proto_field *batch)
{
	struct proto_span rest = { reader->batch, 0 };
	bool unpacked;
	if (batch->number == PACKET_ZSTD_BATCH) {
		rest.size = ZSTD_decompress(reader->batch, MAX_PACKET_BYTES, batch->content.bytes,
					    batch->content.size);
		unpacked = !ZSTD_isError(rest.size);
	} else {
		unpacked = inflate_batch(batch->content, reader->batch, &rest.size);
	}
	if (!unpacked)
		return damage(reader, "a batch is corrupt, or holds more than 64 MiB");

	struct error *err = NULL;
	while (!err && rest.size) {
		struct proto_field packet, nested;
		if (*rest.bytes != PACKET_TAG || !proto_read_field(&rest, &packet) ||
		    !find_batch(packet.content, &nested) || nested.number)
			return damage(reader, "a batch holds something other than whole packets");
		err = reader->visit(reader->context, packet.content);
	}
	return err;
}

/* Visits the whole packets at the start of `rest`, and moves it past them. */
static struct error *visit_packets(struct reader *reader, struct proto_span *rest)
{
	while (rest->size) {
		/* A crash can leave zeros after the last packet. */
		if (!*rest->bytes && reader->position) {
			*rest = (struct proto_span){ rest->bytes + 1, rest->size - 1 };
			reader->position++;
			continue;
		}
		if (*rest->bytes != PACKET_TAG)
			return damage(reader, "no packet starts there");

		size_t size_before = rest->size;
		struct proto_field packet, batch;
		if (!proto_read_field(rest, &packet))
			return rest->size > MAX_PACKET_BYTES
				       ? damage(reader, "a packet is over 64 MiB")
				       : NULL;
		if (!find_batch(packet.content, &batch))
			return damage(reader, "a packet is malformed");
		struct error *err = batch.number ? visit_batch(reader, &batch)
						 : reader->visit(reader->context, packet.content);
		if (err)
			return err;
		reader->position += size_before - rest->size;
	}
	return NULL;
}

struct error *packet_reader_visit(const char *path,
				  struct error *(*visit)(void *context, struct proto_span packet),
				  void *context, uint64_t *cut_bytes_out)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return error_errno(errno, "cannot read %s", path);

	AUTO_FREE char *batch = must_realloc(NULL, MAX_PACKET_BYTES, 1);
	struct reader reader = { path, visit, context, 0, batch };
	byte_vector buffer = { 0 };
	struct error *err = NULL;
	while (!err) {
		vector_reserve(&buffer, READ_BYTES);
		ssize_t got = read(fd, buffer.items + buffer.count, READ_BYTES);
		if (got < 0)
			err = error_errno(errno, "cannot read %s", path);
		if (got <= 0)
			break;
		buffer.count += (size_t)got;
		struct proto_span rest = { buffer.items, buffer.count };
		err = visit_packets(&reader, &rest);
		size_t used = buffer.count - rest.size;
		vector_erase(&buffer, 0, used);
	}
	*cut_bytes_out = buffer.count;
	vector_deinit(&buffer);
	if (!err && !reader.position)
		return *cut_bytes_out ? damage(&reader, "") : error_create("%s is empty", path);
	return err;
}
