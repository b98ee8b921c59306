/*
 * A file that root can safely write into somebody else's folder.
 *
 * It is made as a new file and renamed into place, so no link planted at the path is followed,
 * and a run that fails before it publishes leaves whatever was there. Only its owner can read it:
 * the user who ran sudo, if there is one.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct output_file;

struct error *output_file_create(const char *path, struct output_file **file_out);
/* Removes the file unless it was published. */
void output_file_destroy(struct output_file *file);

/* Writes all of the bytes or none of them. */
struct error *output_file_append(struct output_file *file, const void *bytes, size_t size);
/* Gives the file its name. Appending may go on afterwards. */
struct error *output_file_publish(struct output_file *file);
uint64_t output_file_size(const struct output_file *file);
