/*
 * wedge MOUNT_POINT LIBRARY
 *
 * Maps the library, and then blocks with its memory lock held, as a process does inside a hung
 * driver: mmap of an uncached FUSE file waits for a page that is being read, and the server does
 * not answer until a byte arrives on standard input. It gives up by itself, so a fault in gpuobs
 * cannot stall the machine for long.
 */
#define FUSE_USE_VERSION 31
#include <dlfcn.h>
#include <fcntl.h>
#include <fuse.h>
#include <fuse_lowlevel.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAGE_BYTES = 4096, GIVE_UP_MS = 15000 };

static int reading[2];
static int cached_fd;

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
	*status = (struct stat){ .st_mode = path[1] ? S_IFREG | 0444 : S_IFDIR | 0555,
				 .st_size = PAGE_BYTES };
	return 0;
}

static int open_file(const char *path, struct fuse_file_info *file)
{
	file->direct_io = (file->flags & O_SYNC) != 0;
	return 0;
}

static int read_slowly(const char *path, char *bytes, size_t size, off_t offset,
		       struct fuse_file_info *file)
{
	if (write(reading[1], "", 1) == 1)
		poll(&(struct pollfd){ .fd = STDIN_FILENO, .events = POLLIN }, 1, GIVE_UP_MS);
	memset(bytes, 0, size);
	return (int)size;
}

static void *read_page(void *unused)
{
	char byte;
	return read(cached_fd, &byte, 1) == 1 ? NULL : &cached_fd;
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = { .getattr = get_attributes,
							   .open = open_file,
							   .read = read_slowly };
	struct fuse_args args = FUSE_ARGS_INIT(1, argv);
	struct fuse *server = fuse_new(&args, &operations, sizeof(operations), NULL);
	if (argc < 3 || !server || pipe(reading) || unshare(CLONE_NEWNS) ||
	    mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) || fuse_mount(server, argv[1]))
		return 1;
	if (!fork()) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		return fuse_loop(server);
	}

	/* With a copy of this left open, killing the server would not end the wait. */
	close(fuse_session_fd(fuse_get_session(server)));

	char byte;
	pthread_t thread;
	cached_fd = chdir(argv[1]) ? -1 : open("page", O_RDONLY | O_CLOEXEC);
	int uncached_fd = open("page", O_RDONLY | O_SYNC | O_CLOEXEC);
	if (cached_fd < 0 || !dlopen(argv[2], RTLD_NOW) ||
	    pthread_create(&thread, NULL, read_page, NULL) || read(reading[0], &byte, 1) != 1)
		return 1;
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	return mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE, uncached_fd, 0) == MAP_FAILED;
}
