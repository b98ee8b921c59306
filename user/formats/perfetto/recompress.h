/* Copies a Perfetto trace, packet for packet, with another compression. */
#pragma once

#include "formats/input.h"
#include "formats/perfetto/batch_writer.h"

/* See packet_reader_visit for `cut_bytes_out`. */
struct error *recompress_trace(struct input *input, struct output_file *output,
			       enum compression compression, uint64_t *cut_bytes_out);
