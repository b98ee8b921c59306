#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/vector.h"

enum { READ_BYTES = 4096 };

char *file_read_all(const char *path, size_t limit, size_t *size_out)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return NULL;

	byte_vector text = { 0 };
	ssize_t got;
	do {
		vector_reserve(&text, READ_BYTES + 1);
		got = read(fd, text.items + text.count, MIN(READ_BYTES, limit - text.count));
		text.count += got > 0 ? (size_t)got : 0;
	} while (got > 0 && text.count < limit);
	if (got < 0) {
		vector_deinit(&text);
		return NULL;
	}
	text.items[text.count] = '\0';
	if (size_out)
		*size_out = text.count;
	return text.items;
}

bool file_write_all(int fd, const void *bytes, size_t size)
{
	for (const char *at = bytes; size;) {
		ssize_t written = write(fd, at, size);
		if (written < 0 && errno == EINTR)
			continue;
		if (written < 0)
			return false;
		at += written;
		size -= (size_t)written;
	}
	return true;
}

struct fd_path file_path_of(int fd)
{
	struct fd_path path;
	snprintf(path.text, sizeof(path.text), "/proc/self/fd/%d", fd);
	return path;
}

int file_locate_in_root(int root_fd, const char *path, bool follows_links)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT |
			   (follows_links ? RESOLVE_NO_MAGICLINKS : RESOLVE_NO_SYMLINKS),
	};
	return (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
}

int file_reopen(int located_fd)
{
	/* O_NONBLOCK: do not wait for somebody's lease on the file. */
	return open(file_path_of(located_fd).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

bool file_is_same(const char *path, const char *other_path)
{
	struct stat one, other;
	return !stat(path, &one) && !stat(other_path, &other) && one.st_dev == other.st_dev &&
	       one.st_ino == other.st_ino;
}

void file_allow_most_open(void)
{
	struct rlimit limit;
	if (!getrlimit(RLIMIT_NOFILE, &limit))
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max });
}
