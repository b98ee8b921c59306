/*
 * Compresses a converted trace's batches on a second thread, and harder than a recorder could. Its
 * batches are larger, since a match reaches back only as far as its batch. The bytes that it writes
 * do not depend on timing.
 */
#pragma once

#include "formats/perfetto/batch_writer.h"

struct batch_packer;

struct batch_packer *batch_packer_create(enum compression compression);
void batch_packer_destroy(struct batch_packer *packer);

/* In place of batch_writer_flush. It writes the batch before, and takes the writer's packets. */
struct error *batch_packer_flush(struct batch_packer *packer, struct batch_writer *writer);
/* How large the next batch should be. */
size_t batch_packer_wanted_bytes(const struct batch_packer *packer);
