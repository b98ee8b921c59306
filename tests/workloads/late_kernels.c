/*
 * Runs steps against the stand-in whose handles are objects: `late_kernels LIBRARY cu|hip make=k
 * ready launch`. Each launch has its own grid, and prints that with its kernel's true name.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/bpf.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "standins/named_handles.h"

#define STANDIN(function) ((__typeof__(&(function)))find("", #function))

enum { MAX_KERNELS = 8192, PAGE_BYTES = 4096 };

static struct kernel {
	void *handle;
	char *name;
	char *cold; /* What it has in an absent page; or NULL. */
} kernels[MAX_KERNELS];
static size_t kernel_count;
static void *library, *module, *cold_page;
static int cold_fd = -1, fault_fd = -1;
static atomic_bool is_churning;
static const char *api, *value;
static int (*launch_kernel)(void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
			    unsigned, void *, void **, void **);

static void require(int passed, const char *what)
{
	if (!passed) {
		fprintf(stderr, "late_kernels: %s failed\n", what);
		exit(99);
	}
}

static void *find(const char *prefix, const char *name)
{
	char symbol[64];
	snprintf(symbol, sizeof(symbol), "%s%s", prefix, name);
	void *function = dlsym(library, symbol);
	require(function != NULL, symbol);
	return function;
}

static void add(void *handle, const char *name)
{
	require(kernel_count < MAX_KERNELS, "adding a kernel");
	kernels[kernel_count++] = (struct kernel){ handle, strdup(name) };
}

static void make_named(const char *name)
{
	void *handle;
	((int (*)(void **, void *, const char *))find(api, "ModuleGetFunction"))(&handle, module,
										 name);
	add(handle, name);
}

static void make(void)
{
	make_named(value);
}

/* Their names are short and long. */
static void make_many(void)
{
	for (long i = 0; i < strtol(value, NULL, 10); i++) {
		char name[64];
		snprintf(name, sizeof(name), "k%ld%.*s", i, (int)(i % 3 * 15),
			 "_fused_multiply_add_and_reduce");
		make_named(name);
	}
}

static void make_unseen(void)
{
	add(STANDIN(standin_make_function)(module, value), value);
}

static void free_unseen(void)
{
	STANDIN(standin_free_function)(kernels[--kernel_count].handle);
}

static void forget(void)
{
	kernel_count = 0;
}

static void load(void)
{
	((int (*)(void **, const void *))find(api, "ModuleLoadData"))(&module, "");
}

static void unload(void)
{
	((int (*)(void *))find(api, "ModuleUnload"))(module);
	forget();
}

static void set_layout(void)
{
	require(STANDIN(standin_set_layout)(value), value);
}

/* Between two pages that cannot be read. */
static char *lone_page(int fill)
{
	char *pages = mmap(NULL, 3UL * PAGE_BYTES, PROT_NONE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	require(pages != MAP_FAILED &&
			!mprotect(pages + PAGE_BYTES, PAGE_BYTES, PROT_READ | PROT_WRITE),
		"mmap");
	return memset(pages + PAGE_BYTES, fill, PAGE_BYTES);
}

static void add_wild(void)
{
	const uintptr_t addresses[] = { 0x10, 0x7000000000, UINTPTR_MAX - 7 };
	for (size_t i = 0; i < sizeof(addresses) / sizeof(*addresses); i++) {
		void *handle;
		memcpy(&handle, &addresses[i], sizeof(handle));
		add(handle, "?");
	}
	add(lone_page(0) + PAGE_BYTES - 3, "?");
	add(lone_page(0xee), "?");
	add(lone_page('A'), "?");
}

static void move_name(const char *place, const char *expected)
{
	struct kernel *kernel = &kernels[kernel_count - 1];
	STANDIN(standin_point_name_at)(kernel->handle, place);
	kernel->name = strdup(expected);
}

static void unterminate(void)
{
	move_name(lone_page('A') + PAGE_BYTES - 300, "?");
}

static void move_name_to_edge(void)
{
	size_t size = strlen(value) + 1;
	move_name(memcpy(lone_page(0) + PAGE_BYTES - size, value, size), value);
}

/* The kernel marks a BPF array's mapping as it does a device's. */
static void move_name_to_device(void)
{
	union bpf_attr array = { .map_type = BPF_MAP_TYPE_ARRAY,
				 .key_size = 4,
				 .value_size = PAGE_BYTES,
				 .max_entries = 1,
				 .map_flags = BPF_F_MMAPABLE };
	int fd = (int)syscall(SYS_bpf, BPF_MAP_CREATE, &array, sizeof(array));
	char *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	require(page != MAP_FAILED, "mapping a BPF array");
	move_name(memcpy(page, value, strlen(value) + 1), "?");
}

static void move_name_to_own_page(void)
{
	cold_page = memcpy(lone_page(0), value, strlen(value) + 1);
	move_name(cold_page, value);
}

/* A probe cannot read a page that has to be faulted in, and a shared one keeps its contents. */
static void page_out(void)
{
	require(!madvise(cold_page, PAGE_BYTES, MADV_DONTNEED), "madvise");
}

/* In a private mapping of a file. Only the first `warm` bytes are in a page that is present. */
static char *copy_to_cold_page(const void *bytes, size_t size, size_t warm)
{
	/* /tmp is often shared memory. */
	char path[] = "/var/tmp/cold-XXXXXX";
	close(cold_fd);
	cold_fd = mkstemp(path);
	require(cold_fd >= 0 && !unlink(path) &&
			pwrite(cold_fd, bytes, size, PAGE_BYTES - (off_t)warm) == (ssize_t)size,
		"writing a file");
	char *pages = mmap(NULL, 2UL * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE, cold_fd, 0);
	require(pages != MAP_FAILED, "mapping a file");
	pages[0] = 1;
	return pages + PAGE_BYTES - warm;
}

static void chill_names(void)
{
	size_t warm = strtoul(value, NULL, 10);
	for (struct kernel *kernel = kernels; kernel < kernels + kernel_count; kernel++) {
		char *copy = copy_to_cold_page(kernel->name, strlen(kernel->name) + 1, warm);
		STANDIN(standin_point_name_at)(kernel->handle, copy);
		kernel->cold = copy + warm;
	}
}

static void chill_inner_objects(void)
{
	size_t warm = strtoul(value, NULL, 10);
	for (struct kernel *kernel = kernels; kernel < kernels + kernel_count; kernel++) {
		void **inner = STANDIN(standin_inner_of)(kernel->handle);
		*inner = copy_to_cold_page(*inner, STANDIN_INNER_BYTES, warm);
		kernel->cold = (char *)*inner + warm;
	}
}

/* As if the last kernel's memory were another's by now. */
static void rename_cold(void)
{
	require(pwrite(cold_fd, value, strlen(value) + 1, PAGE_BYTES) > 0, "pwrite");
	kernels[kernel_count - 1].name = strdup(value);
}

static int is_present(const void *address)
{
	uint64_t entry;
	int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
	off_t offset = (off_t)((uintptr_t)address / PAGE_BYTES * sizeof(entry));
	require(pread(fd, &entry, sizeof(entry), offset) == sizeof(entry) && !close(fd), "pagemap");
	return (int)(entry >> 63);
}

/* Until someone else has read the cold pages. They are then absent again, as NUMA leaves them. */
static void await_reads(void)
{
	int tries = 0;
	for (const struct kernel *kernel = kernels; kernel < kernels + kernel_count; kernel++) {
		while (kernel->cold && !is_present(kernel->cold))
			require(++tries < 2000 && !usleep(10000), "waiting for a late read");
	}
	usleep(150000);
	for (const struct kernel *kernel = kernels; kernel < kernels + kernel_count; kernel++)
		require(!kernel->cold || !madvise(kernel->cold, PAGE_BYTES, MADV_DONTNEED),
			"madvise");
}

static void add_decoys(void)
{
	for (size_t i = 0; i < kernel_count; i++) {
		char label[32];
		snprintf(label, sizeof(label), "decoy_%zu", i);
		STANDIN(standin_point_label_at)(kernels[i].handle, strdup(label));
	}
}

static void move_name_to_userfaultfd(void)
{
	char *page =
		mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct uffdio_register range = { { (uintptr_t)page, PAGE_BYTES },
					 UFFDIO_REGISTER_MODE_MISSING };
	fault_fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK);
	require(!ioctl(fault_fd, UFFDIO_API, &(struct uffdio_api){ UFFD_API }) &&
			!ioctl(fault_fd, UFFDIO_REGISTER, &range),
		"userfaultfd");
	move_name(page, "?");
}

static void check_untouched(void)
{
	require(!poll(&(struct pollfd){ fault_fd, POLLIN }, 1, 0) && !is_present(cold_page),
		"leaving pages alone");
}

static void launch(void)
{
	static unsigned int grid;
	for (const struct kernel *kernel = kernels; kernel < kernels + kernel_count; kernel++) {
		launch_kernel(kernel->handle, ++grid, 1, 1, 32, 1, 1, 0, NULL, NULL, NULL);
		printf("%u %s\n", grid, kernel->name);
	}
}

static void *churn(void *unused)
{
	enum { BYTES = 64 << 20 };
	char *pages = mmap(NULL, BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(pages != MAP_FAILED, "mmap");
	madvise(pages, BYTES, MADV_NOHUGEPAGE);
	memset(pages, 1, BYTES);
	for (is_churning = 1; is_churning;) {
		mprotect(pages, BYTES, PROT_READ);
		mprotect(pages, BYTES, PROT_READ | PROT_WRITE);
	}
	return NULL;
}

/* While another thread nearly always holds the memory lock. */
static void launch_in_churn(void)
{
	pthread_t thread;
	require(!pthread_create(&thread, NULL, churn, NULL), "pthread_create");
	while (!is_churning)
		usleep(1000);
	launch();
	is_churning = 0;
	pthread_join(thread, NULL);
}

static void pause_ms(void)
{
	require(!usleep(strtol(value, NULL, 10) * 1000), "usleep");
}

static void ready(void)
{
	printf("ready %d\n", getpid());
	require(!fflush(stdout) && getchar() != EOF, "getchar");
}

static void run_step(const char *word)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} steps[] = {
		{ "layout=", set_layout },
		{ "make=", make },
		{ "many=", make_many },
		{ "make-unseen=", make_unseen },
		{ "free-unseen", free_unseen },
		{ "forget", forget },
		{ "load", load },
		{ "unload", unload },
		{ "wild", add_wild },
		{ "unterminate", unterminate },
		{ "edge=", move_name_to_edge },
		{ "device=", move_name_to_device },
		{ "own-page=", move_name_to_own_page },
		{ "page-out", page_out },
		{ "cold-names=", chill_names },
		{ "cold-inner=", chill_inner_objects },
		{ "rename=", rename_cold },
		{ "await-reads", await_reads },
		{ "decoys", add_decoys },
		{ "userfaultfd", move_name_to_userfaultfd },
		{ "untouched", check_untouched },
		{ "churn-launch", launch_in_churn },
		{ "launch", launch },
		{ "sleep=", pause_ms },
		{ "ready", ready },
	};
	size_t index = 0;
	while (strncmp(word, steps[index].name, strlen(steps[index].name)) != 0)
		require(++index < sizeof(steps) / sizeof(*steps), word);
	value = word + strlen(steps[index].name);
	steps[index].run();
}

int main(int argc, char **argv)
{
	require(argc > 2, "reading the command line");
	library = dlopen(argv[1], RTLD_NOW);
	require(library != NULL, argv[1]);
	api = argv[2];
	launch_kernel = find(api, strcmp(api, "cu") ? "ModuleLaunchKernel" : "LaunchKernel");
	load();
	for (int i = 3; i < argc; i++)
		run_step(argv[i]);
}
