/* The bytes of a file or of standard input, with gzip or zstd taken off. For one thread. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"

struct input;

/* "-" is standard input. */
struct error *input_open(const char *path, struct input **input_out);
/* Takes over a descriptor. One of -1 gives the error of errno. */
struct error *input_open_fd(int given_fd, const char *name, struct input **input_out);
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
/* Says how many warnings were not shown. Returns the lines for a report, which the input owns. */
const text_vector *input_conclude_warnings(struct input *input);

/* The errno value if it was a failed read that ended the bytes early, or 0. */
int input_read_error(const struct input *input);
/* Whether it is a regular file, which can be opened and read once more. */
bool input_can_reopen(const struct input *input);
