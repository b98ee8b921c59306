/* The sink that writes mappings, stacks and branch records as llvm-profgen reads them. */
#pragma once

#include "formats/output.h"

struct format_writer perf_script_writer_create(struct output *output);
