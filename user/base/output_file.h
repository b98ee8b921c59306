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
#include <sys/types.h>

#include "base/error.h"

struct output_file;

struct error *output_file_create(const char *path, struct output_file **file_out);
/*
 * The same in an open folder, with exactly that mode and no other owner. It takes the place of
 * whatever has that name, also of a link. `folder_path` is only for messages.
 */
struct error *output_file_create_in(int folder_fd, const char *folder_path, const char *name,
				    mode_t mode, struct output_file **file_out);
/* One in $TMPDIR or /tmp that never gets a name, and is for reading back. */
struct error *output_file_create_scratch(struct output_file **file_out);
/* A descriptor for reading such a file from its start; or -1, with errno set. */
int output_file_read_back(const struct output_file *file);
/* Copies such a file to `fd`. If that fails, a regular file there loses what it got. */
struct error *output_file_copy_to(const struct output_file *file, int fd, const char *name);
/*
 * Where a draft needs a name, SIGINT, SIGTERM and SIGHUP remove it from now on before they end the
 * program. For one file at a time.
 */
void output_file_remove_at_signals(struct output_file *file);
/* Whether output_file_create_in gives its drafts such names. A killed process can leave one. */
bool output_file_is_draft_name(const char *name);
/* Removes the file unless it was published. */
void output_file_destroy(struct output_file *file);

/* Writes all of the bytes or none of them. */
struct error *output_file_append(struct output_file *file, const void *bytes, size_t size);
/* From now on, publishing fails with EEXIST rather than take another file's place. */
void output_file_never_replace(struct output_file *file);
/* Gives the file its name. Appending may go on afterwards. */
struct error *output_file_publish(struct output_file *file);
/* The same once its bytes are on the disk, so that it is whole after a power cut too. */
struct error *output_file_commit(struct output_file *file);
uint64_t output_file_size(const struct output_file *file);
