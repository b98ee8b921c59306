/*
 * wedge MOUNT_POINT LIBRARY [queue-writer]
 *
 * Maps the library, and then blocks with its memory lock held, as a process does inside a hung
 * driver. The cause is a page of a FUSE file whose server does not answer until a byte arrives on
 * standard input. It gives up by itself, so a fault in gpuobs cannot stall the machine for long.
 */
#define FUSE_USE_VERSION 31
#include <dlfcn.h>
#include <fcntl.h>
#include <fuse.h>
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

enum {
	PAGE_BYTES = 4096,
	GIVE_UP_MS = 15000
};

static int reading[2];

static int get_attributes(const char *path, struct stat *status, struct fuse_file_info *file)
{
	*status = (struct stat){ .st_mode = path[1] ? S_IFREG | 0444 : S_IFDIR | 0555,
				 .st_size = PAGE_BYTES };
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

static void *fault_with_lock_held(void *page)
{
	/* Unlike an ordinary fault, this one does not drop the lock while it waits. */
	char byte;
	int memory = open("/proc/self/mem", O_RDONLY | O_CLOEXEC);
	return pread(memory, &byte, 1, (off_t)page) == 1 ? NULL : page;
}

int main(int argc, char **argv)
{
	static const struct fuse_operations operations = { .getattr = get_attributes,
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

	char byte;
	pthread_t thread;
	int fd = chdir(argv[1]) ? -1 : open("page", O_RDONLY | O_CLOEXEC);
	void *page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_PRIVATE, fd, 0);
	if (page == MAP_FAILED || !dlopen(argv[2], RTLD_NOW) ||
	    pthread_create(&thread, NULL, fault_with_lock_held, page) ||
	    read(reading[0], &byte, 1) != 1)
		return 1;
	dprintf(STDOUT_FILENO, "ready %d\n", getpid());
	/* A waiting writer blocks every later reader too, such as one of /proc/PID/cmdline. */
	if (argc > 3)
		mprotect(page, PAGE_BYTES, PROT_NONE);
	pthread_join(thread, NULL);
	return 0;
}
