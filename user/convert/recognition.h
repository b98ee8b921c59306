/* Tells what an input is by its first bytes, which stay unread. */
#pragma once

#include "formats/input.h"

enum input_format {
	INPUT_PFTRACE,
	INPUT_KINETO,
	INPUT_PERF_SCRIPT,
	INPUT_OWN_JSON, /* Such as that of `gpuobs stuck --json`. It has no events. */
};

/* The error for a format that gpuobs knows and does not read says what to do. */
struct error *recognise(struct input *input, enum input_format *format_out);
