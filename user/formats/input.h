/* The bytes of a file or of standard input, with gzip or zstd taken off. For one thread. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct input;

/* "-" is standard input. */
struct error *input_open(const char *path, struct input **input_out);
void input_close(struct input *input);
/* For messages. */
const char *input_name(const struct input *input);

/* Lends the next `wanted` bytes, or all that are left, until the next call. They stay unread. */
const char *input_peek(struct input *input, size_t wanted, size_t *size_out);
/* Returns 0 only at the end, or where a read has failed or the packing is cut or damaged. */
size_t input_read(struct input *input, void *buffer, size_t size);
/* After the end: why the bytes ended early, as a whole line with the name; or NULL. */
const char *input_early_end(const struct input *input);

/*
 * A reader says here what it has mended or skipped. The name goes before the text, which starts
 * with the position. The first few are shown and kept for a report, and the rest are counted.
 */
PRINTF_LIKE(2) void input_warn(struct input *input, const char *format, ...);
