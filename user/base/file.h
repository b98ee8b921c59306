/* Reads and writes that do not stop short. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/memory.h"

/* Returns at most `limit` bytes and a NUL, to be freed; or NULL with errno set. */
char *file_read_all(const char *path, size_t limit, size_t *size_out);
/* Returns false with errno set. */
bool file_write_all(int fd, const void *bytes, size_t size);

/* A path that leads to whatever `fd` has open, even if that was deleted. */
struct fd_path {
	char text[32];
};
struct fd_path file_path_of(int fd);

/*
 * An O_PATH descriptor, which is harmless even if the file is a device. No link or ".." leads out
 * of the root. Both return -1 with errno set.
 */
int file_locate_in_root(int root_fd, const char *path, bool follows_links);
/* Opens for reading what has been located. */
int file_reopen(int located_fd);
/* False if either is missing. */
bool file_is_same(const char *path, const char *other_path);
/* Raises the limit on descriptors to the hard one. */
void file_allow_most_open(void);
