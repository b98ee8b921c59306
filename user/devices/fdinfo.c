/* What each target uses of any GPU with a DRM driver. */
#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/hashmap.h"
#include "devices/backend.h"
#include "devices/drm_usage.h"
#include "devices/sysfs.h"

#define SEARCH_PERIOD_NS (500 * NS_PER_MS)
#define SEARCH_CREDIT_NS (100 * NS_PER_MS)

/* Once the credit is used up, looking through the targets' files takes 1/400 of the time. */
enum { SEARCH_TIME_DIVISOR = 400, FDINFO_BYTES = 8192 };

struct gpu {
	int device, fd;
	ino_t folder_inode;
	bool is_awake, gives_memory_used;
	double used_bytes;
};

struct open_file {
	int pid, fd;
	dev_t node;
	size_t gpu;
	bool has_been_read;
};

struct client {
	struct drm_usage usage;
	uint64_t time_ns;
};

/* Over a process's clients. */
struct sum {
	size_t gpu;
	enum counter counter;
	struct process_value value;
};

struct fdinfo {
	struct backend_options options;
	VECTOR(struct gpu) gpus;
	VECTOR(struct open_file) files;
	uint64_t search_due_ns;
	uint64_t paid_until_ns; /* When the searches so far will be within their budget. */
	struct hashmap clients; /* By GPU and id. */
	VECTOR(struct sum) sums;
};

static struct error *open_fdinfo(const struct backend_options *options, struct readings *readings,
				 void **state_out)
{
	(void)readings;
	struct fdinfo *fdinfo = *state_out = NEW(struct fdinfo);
	fdinfo->options = *options;
	return NULL;
}

/* `place` is the device's folder under sysfs. */
static bool find_gpu(struct fdinfo *fdinfo, const char *place, size_t *gpu_out)
{
	AUTO_FREE char *path = must_format("%s/%s", fdinfo->options.sysfs, place);
	AUTO_CLOSE int fd = sysfs_folder(AT_FDCWD, path);
	struct stat folder;
	if (fstat(fd, &folder))
		return false;
	for (*gpu_out = 0; *gpu_out < fdinfo->gpus.count; ++*gpu_out) {
		if (fdinfo->gpus.items[*gpu_out].folder_inode == folder.st_ino)
			return true;
	}
	/* It becomes a device with its first client that has figures. */
	vector_push(&fdinfo->gpus,
		    (struct gpu){ -1, take_fd(&fd), folder.st_ino, .is_awake = true });
	return true;
}

/* By the name first, since a stat of any other file may hang with its file system. */
static bool find_node(int folder_fd, const char *name, dev_t *node_out)
{
	char target[PATH_MAX] = "";
	struct stat file;
	if (readlinkat(folder_fd, name, target, sizeof(target) - 1) < 0 ||
	    (!strstr(target, "/dev/dri/") && !strstr(target, "/dev/accel/")) ||
	    fstatat(folder_fd, name, &file, 0) || !S_ISCHR(file.st_mode))
		return false;
	*node_out = file.st_rdev;
	return true;
}

static void search_process(struct fdinfo *fdinfo, int pid)
{
	AUTO_FREE char *path = must_format("/proc/%d/fd", pid);
	DIR *folder = opendir(path);
	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		struct open_file file = { pid, (int)strtol(entry->d_name, NULL, 10) };
		if (!find_node(dirfd(folder), entry->d_name, &file.node))
			continue;
		AUTO_FREE char *place =
			must_format("dev/char/%u:%u/device", major(file.node), minor(file.node));
		if (find_gpu(fdinfo, place, &file.gpu))
			vector_push(&fdinfo->files, file);
	}
	closedir(folder);
}

static int compare_pids(const void *left, const void *right)
{
	return COMPARE(*(const int *)left, *(const int *)right);
}

/* In the order of their pids, so that a shared client stays with the same process. */
static void search_targets(struct fdinfo *fdinfo, struct readings *readings)
{
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	int_vector targets = { 0 };
	readings_copy_targets(&targets);
	vector_sort(&targets, compare_pids);
	fdinfo->files.count = 0;
	for (size_t i = 0; i < targets.count; i++) {
		search_process(fdinfo, targets.items[i]);
		readings_flush_if_slow(readings);
	}
	vector_deinit(&targets);
	uint64_t took_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	uint64_t now_ns = clock_now_ns();
	fdinfo->paid_until_ns = MAX(fdinfo->paid_until_ns, now_ns) + took_ns * SEARCH_TIME_DIVISOR;
	fdinfo->search_due_ns = now_ns + SEARCH_PERIOD_NS;
}

static void add_to_sum(struct fdinfo *fdinfo, size_t gpu, enum counter counter,
		       struct process_value part)
{
	if (isnan(part.value))
		return;
	vector_for_each(sum, &fdinfo->sums) {
		if (sum->gpu == gpu && sum->counter == counter && sum->value.pid == part.pid &&
		    (!part.engine || !strcmp(sum->value.engine, part.engine))) {
			sum->value.value += part.value;
			return;
		}
	}
	vector_push(&fdinfo->sums, (struct sum){ gpu, counter, part });
}

static void add_engines(struct fdinfo *fdinfo, const struct open_file *file, struct client *now,
			const struct client *before)
{
	double seconds = (double)(now->time_ns - before->time_ns) / NS_PER_S;
	for (size_t i = 0; i < now->usage.engine_count; i++) {
		struct drm_engine *engine = &now->usage.engines[i];
		for (size_t j = 0; j < before->usage.engine_count; j++) {
			const struct drm_engine *earlier = &before->usage.engines[j];
			if (strcmp(engine->name, earlier->name) != 0)
				continue;
			drm_engine_catch_up(engine, earlier);
			add_to_sum(fdinfo, file->gpu, COUNTER_PROCESS_UTILISATION,
				   (struct process_value){
					   file->pid,
					   100 * drm_engine_busy_share(engine, earlier, seconds),
					   engine->name, before->time_ns });
		}
	}
}

static void add_memory(struct fdinfo *fdinfo, const struct open_file *file,
		       const struct drm_usage *usage)
{
	/* An integrated GPU has no memory but the system's. */
	bool is_integrated = isnan(usage->device_bytes);
	double bytes = is_integrated ? usage->host_bytes : usage->device_bytes;
	add_to_sum(fdinfo, file->gpu, COUNTER_PROCESS_MEMORY,
		   (struct process_value){ file->pid, bytes });
	if (!is_integrated)
		add_to_sum(fdinfo, file->gpu, COUNTER_PROCESS_HOST_MEMORY,
			   (struct process_value){ file->pid, usage->host_bytes });
	struct gpu *gpu = &fdinfo->gpus.items[file->gpu];
	if (!isnan(bytes) && fdinfo->options.all_processes && !usage->has_counters_elsewhere) {
		gpu->gives_memory_used = true;
		gpu->used_bytes += bytes;
	}
}

static bool read_usage(const struct open_file *file, struct drm_usage *usage_out)
{
	char path[64], text[FDINFO_BYTES];
	dev_t node;
	/* The number may be another GPU's by now. */
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", file->pid, file->fd);
	if (!find_node(AT_FDCWD, path, &node) || node != file->node)
		return false;
	snprintf(path, sizeof(path), "/proc/%d/fdinfo/%d", file->pid, file->fd);
	ssize_t size = sysfs_read(AT_FDCWD, path, text, sizeof(text) - 1);
	text[MAX(size, 0)] = '\0';
	return drm_usage_parse(text, usage_out);
}

static void read_file(struct fdinfo *fdinfo, struct readings *readings, struct open_file *file,
		      struct hashmap *clients)
{
	struct drm_usage usage;
	/* xe wakes the GPU to answer. */
	if (!fdinfo->gpus.items[file->gpu].is_awake || !read_usage(file, &usage))
		return;
	/* The node of a partition belongs to a platform device, but names the GPU. */
	if (!file->has_been_read && *usage.address.text) {
		AUTO_FREE char *place = must_format("bus/pci/devices/%s", usage.address.text);
		find_gpu(fdinfo, place, &file->gpu);
	}
	file->has_been_read = true;
	struct gpu *gpu = &fdinfo->gpus.items[file->gpu];
	/* Descriptors that were duplicated, inherited or passed on repeat one client. */
	uint64_t key = hash_bytes(&usage.client_id, sizeof(usage.client_id), file->gpu);
	if (hashmap_get(clients, key))
		return;
	if (gpu->device < 0) {
		struct device_identity identity = sysfs_identify(gpu->fd);
		gpu->device = readings_add_device(readings, &identity);
	}
	struct client *client = NEW(struct client);
	*client = (struct client){ usage, clock_now_ns() };
	hashmap_put(clients, key, client);
	const struct client *before = hashmap_get(&fdinfo->clients, key);
	if (before)
		add_engines(fdinfo, file, client, before);
	add_memory(fdinfo, file, &usage);
}

static void put_sums(struct fdinfo *fdinfo, struct readings *readings)
{
	static const enum counter counters[] = { COUNTER_PROCESS_MEMORY,
						 COUNTER_PROCESS_HOST_MEMORY,
						 COUNTER_PROCESS_UTILISATION };
	vector_for_each(sum, &fdinfo->sums) {
		if (sum->counter == COUNTER_PROCESS_UTILISATION)
			sum->value.value = clamp_percent(sum->value.value);
		readings_put_process(readings, fdinfo->gpus.items[sum->gpu].device, sum->counter,
				     sum->value);
	}
	fdinfo->sums.count = 0;
	vector_for_each(gpu, &fdinfo->gpus) {
		if (gpu->device >= 0 && !gpu->is_awake)
			readings_put_away(readings, gpu->device, "suspended");
		if (gpu->device < 0 || !gpu->is_awake)
			continue;
		for (size_t i = 0; i < ARRAY_SIZE(counters); i++)
			readings_end_processes(readings, gpu->device, counters[i], true);
		if (gpu->gives_memory_used)
			readings_put(readings, gpu->device, COUNTER_MEMORY_USED, gpu->used_bytes);
	}
}

static void sample_clients(void *state, struct readings *readings)
{
	struct fdinfo *fdinfo = state;
	uint64_t now_ns = clock_now_ns();
	if (now_ns >= fdinfo->search_due_ns &&
	    fdinfo->paid_until_ns < now_ns + SEARCH_CREDIT_NS * SEARCH_TIME_DIVISOR)
		search_targets(fdinfo, readings);
	vector_for_each(gpu, &fdinfo->gpus) {
		gpu->is_awake = !sysfs_is_suspended(gpu->fd);
		gpu->used_bytes = 0;
	}
	struct hashmap clients = { 0 };
	vector_for_each(file, &fdinfo->files)
		read_file(fdinfo, readings, file, &clients);
	put_sums(fdinfo, readings);
	hashmap_free_all(&fdinfo->clients);
	fdinfo->clients = clients;
}

/* A driver walks the client's buffers for each read, under locks that the client needs too. */
const struct backend fdinfo_backend = {
	.name = "fdinfo",
	.glob = "class/drm/card*",
	.open = open_fdinfo,
	.paces = { { sample_clients, 250 * NS_PER_MS,
		     PROCESS_COUNTERS | COUNTER_BIT(COUNTER_MEMORY_USED) } },
};
