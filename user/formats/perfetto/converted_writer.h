/* Writes a trace of events that come from files: its clocks are theirs, and not this machine's. */
#pragma once

#include "formats/output.h"
#include "formats/perfetto/batch_writer.h"

struct format_writer converted_writer_create(struct output_file *file,
					     enum compression compression);
