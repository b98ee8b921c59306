/* Reads drivers' files. Any may be absent, or fail a read. A folder may be -1, which has none. */
#pragma once

#include <glob.h>
#include <sys/types.h>

#include "base/vector.h"
#include "devices/identity.h"

struct sysfs_text {
	char text[128];
};

/* In the order of their numbers. To be passed to globfree. */
glob_t sysfs_glob(const char *root, const char *pattern);
size_t sysfs_count_matches(const char *root, const char *pattern);
/* Returns a descriptor, or -1. */
int sysfs_folder(int folder_fd, const char *path);
int sysfs_first_folder(int folder_fd, const char *pattern);

/* Returns the size, or -1. */
ssize_t sysfs_read(int folder_fd, const char *path, void *bytes, size_t capacity);
/* The first line; or "". */
struct sysfs_text sysfs_line(int folder_fd, const char *path);
/* NAN unless the file holds one whole number, decimal or after "0x". */
double sysfs_number(int folder_fd, const char *path);
/* Returns `value` unless that is NAN, and then the file's number over the divisor. */
double or_sysfs(double value, int folder_fd, const char *path, double divisor);
/* The last part of where a link leads; or "". */
struct sysfs_text sysfs_link_name(int folder_fd, const char *path);

struct drm_card {
	int fd, device_fd;
};
typedef VECTOR(struct drm_card) card_vector;
/* The cards of that driver. */
card_vector sysfs_cards(const char *root, const char *driver);

/* Of a device's folder. Any other read might wake it. */
bool sysfs_is_suspended(int device_fd);
/* All that can be known of a device without waking it. */
struct device_identity sysfs_identify(int device_fd);
