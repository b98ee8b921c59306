/* Reads a descriptor, and takes gzip or zstd off what begins as such. One thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What `zstd --long` and `zstd --ultra -22` take. */
enum { MAX_ZSTD_WINDOW_LOG = 27 };

struct unpacking;

/* The descriptor stays the caller's. */
struct unpacking *unpacking_create(int fd);
void unpacking_destroy(struct unpacking *unpacking);

/* Returns 0 only at the end, or after a problem. */
size_t unpacking_read(struct unpacking *unpacking, char *buffer, size_t size);
bool unpacking_is_packed(const struct unpacking *unpacking);
/* How much of the file has been used. */
uint64_t unpacking_position(const struct unpacking *unpacking);
/* What follows the file's name in a line on why it ended early; or NULL. */
const char *unpacking_problem(const struct unpacking *unpacking);
/* The errno value of a read that failed, or 0. */
int unpacking_read_error(const struct unpacking *unpacking);
