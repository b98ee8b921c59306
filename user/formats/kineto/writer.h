/* The sink that writes calls, device work and foreign events as the PyTorch profiler's JSON. */
#pragma once

#include "formats/output.h"

struct format_writer kineto_writer_create(struct output *output);
