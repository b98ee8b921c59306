#include "formats/perfetto/batch_packer.h"

#include <pthread.h>

#include "formats/perfetto/fields.h"
#include "formats/perfetto/packet_matcher.h"

enum {
	/* Perfetto asks for less than this. */
	MAX_FRAME_BYTES = 500 << 10,
	WANTED_FRAME_BYTES = 440 << 10,
	FIRST_BATCH_BYTES = 2 << 20,
	ZSTD_LEVEL = 6,
	ZSTD_WINDOW_LOG = 22,
	/* Both searches get one batch in so many, and the better one gets the others. */
	BATCHES_PER_TRIAL = 16,
};

struct batch_packer {
	struct batch_writer job; /* Its packets become `framed`. It has no file. */
	struct error *failure;
	pthread_t thread;
	bool is_running, is_matcher_better;
	size_t wanted_bytes, packed_batches;
	struct packet_matcher *matcher;
	byte_vector rival;
};

struct batch_packer *batch_packer_create(enum compression compression)
{
	struct batch_packer *packer = NEW(struct batch_packer);
	batch_writer_init(&packer->job, NULL, compression, UINT64_MAX);
	packer->job.zstd_level = ZSTD_LEVEL;
	packer->job.zstd_window_log = ZSTD_WINDOW_LOG;
	packer->wanted_bytes = FIRST_BATCH_BYTES;
	packer->matcher = compression == COMPRESSION_ZSTD ? packet_matcher_create() : NULL;
	return packer;
}

static void wait_for_job(struct batch_packer *packer)
{
	if (packer->is_running)
		pthread_join(packer->thread, NULL);
	packer->is_running = false;
}

void batch_packer_destroy(struct batch_packer *packer)
{
	if (!packer)
		return;
	wait_for_job(packer);
	batch_writer_deinit(&packer->job);
	error_destroy(packer->failure);
	packet_matcher_destroy(packer->matcher);
	vector_deinit(&packer->rival);
	free(packer);
}

static void swap(byte_vector *one, byte_vector *other)
{
	byte_vector kept = *one;
	*one = *other;
	*other = kept;
}

static struct error *compress_best(struct batch_packer *packer, struct proto_span packets)
{
	struct batch_writer *job = &packer->job;
	bool is_trial =
		packets.size < BATCH_BYTES || !(packer->packed_batches++ % BATCHES_PER_TRIAL);
	bool has_matched = packer->matcher && (is_trial || packer->is_matcher_better) &&
			   packet_matcher_compress(packer->matcher, packets, &packer->rival);
	if (is_trial || !has_matched) {
		struct error *err = batch_writer_compress(job, packets);
		if (err)
			return err;
		packer->is_matcher_better =
			has_matched && packer->rival.count < job->compressed.count;
	}
	if (packer->is_matcher_better)
		swap(&packer->rival, &job->compressed);
	return NULL;
}

/* The whole packets within `limit` bytes, but at least one. */
static struct proto_span first_packets(struct proto_span all, size_t limit)
{
	if (all.size <= limit)
		return all;
	struct proto_span rest = all, content;
	size_t size = 0;
	while (proto_take_message(&rest, TRACE_PACKET, &content) &&
	       (!size || all.size - rest.size <= limit))
		size = all.size - rest.size;
	return (struct proto_span){ all.bytes, size };
}

static void *run_job(void *context)
{
	struct batch_packer *packer = context;
	struct batch_writer *job = &packer->job;
	struct proto_span rest = { job->packets.items, job->packets.count };
	for (size_t limit = SIZE_MAX; rest.size && !packer->failure;) {
		struct proto_span part = first_packets(rest, limit);
		packer->failure = compress_best(packer, part);
		if (job->compressed.count > MAX_FRAME_BYTES && part.size <= limit) {
			limit = part.size * WANTED_FRAME_BYTES / job->compressed.count;
			continue;
		}
		batch_writer_frame(job);
		rest = (struct proto_span){ rest.bytes + part.size, rest.size - part.size };
	}
	return NULL;
}

struct error *batch_packer_flush(struct batch_packer *packer, struct batch_writer *writer)
{
	wait_for_job(packer);
	struct batch_writer *job = &packer->job;
	struct error *err = packer->failure;
	packer->failure = NULL;
	if (!err && job->framed.count) {
		if (job->packets.count >= BATCH_BYTES)
			packer->wanted_bytes =
				job->packets.count * WANTED_FRAME_BYTES / job->framed.count;
		err = output_file_append(writer->file, job->framed.items, job->framed.count);
	}
	job->packets.count = job->framed.count = 0;
	swap(&job->packets, &writer->packets);
	if (err || !job->packets.count)
		return err;
	packer->is_running = !pthread_create(&packer->thread, NULL, run_job, packer);
	if (!packer->is_running)
		run_job(packer);
	return NULL;
}

size_t batch_packer_wanted_bytes(const struct batch_packer *packer)
{
	return MIN(MAX(packer->wanted_bytes, BATCH_BYTES), LARGE_BATCH_BYTES);
}
