#include "unattended/gpu_use.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/clock.h"
#include "process/procfs.h"

#define LINGER_NS (5 * NS_PER_S)
#define LEAST_LOOK_PERIOD_NS (2 * NS_PER_S)
#define LONGEST_LOOK_PERIOD_NS (60 * NS_PER_S)

/* With very many open files, the looks get rarer, so that they take at most this share of a core.
 */
enum { LOOK_SHARE = 5000 };

static const char *const device_files[] = {
	"/dev/nvidia[0-9]*", "/dev/kfd",   "/dev/dri/*", "/dev/davinci[0-9]*",
	"/dev/accel/*",	     "/dev/mali*", "/dev/kgsl*", "/dev/dxg",
};

static bool is_device_file(const char *path)
{
	/* A link into another mount namespace may have more before it. */
	const char *in_dev = strstr(path, "/dev/");
	for (size_t i = 0; in_dev && i < ARRAY_SIZE(device_files); i++) {
		if (!fnmatch(device_files[i], in_dev, 0))
			return true;
	}
	return false;
}

/* By the links alone, which take no lock of the process's and wait for no file system. */
static bool holds_device_file(int pid, int tid, bool if_unknown)
{
	AUTO_FREE char *folder = must_format("/proc/%d/task/%d/fd", pid, tid);
	DIR *listing = opendir(folder);
	if (!listing)
		return if_unknown && errno != ENOENT && errno != ESRCH;
	bool holds = false;
	for (const struct dirent *entry; !holds && (entry = readdir(listing));) {
		char target[256] = "";
		holds = readlinkat(dirfd(listing), entry->d_name, target, sizeof(target) - 1) > 0
				? is_device_file(target)
				: if_unknown && (errno == EACCES || errno == EPERM);
	}
	closedir(listing);
	return holds;
}

bool gpu_use_is_possible(int pid)
{
	int tid = procfs_live_thread(pid);
	return tid && holds_device_file(pid, tid, true);
}

static void look_for_holder(struct gpu_use *use)
{
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	int_vector pids = { 0 };
	recorder_list_probed(use->recorder, &pids);
	use->has_holder = false;
	vector_for_each(pid, &pids)
		use->has_holder = use->has_holder || holds_device_file(*pid, *pid, false);
	vector_deinit(&pids);
	uint64_t pause_ns = LOOK_SHARE * (clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
	use->look_due_ns =
		clock_now_ns() + MIN(MAX(pause_ns, LEAST_LOOK_PERIOD_NS), LONGEST_LOOK_PERIOD_NS);
}

static void set_in_use(struct gpu_use *use, bool is_in_use)
{
	if (is_in_use == use->is_in_use)
		return;
	use->is_in_use = is_in_use;
	struct device_capture *devices = recorder_devices(use->recorder);
	if (is_in_use) {
		device_capture_wake(devices);
		return;
	}
	device_capture_rest(devices);
	recorder_drain(use->recorder);
	device_capture_forget_ended(devices);
}

void gpu_use_note_call(struct gpu_use *use)
{
	set_in_use(use, true);
	use->last_call_ns = clock_now_ns();
	use->look_due_ns = 0;
	use->has_holder = false;
}

void gpu_use_update(struct gpu_use *use, bool has_open_call)
{
	uint64_t now_ns = clock_now_ns();
	if (has_open_call || (use->last_call_ns && now_ns - use->last_call_ns < LINGER_NS))
		return;
	if (now_ns >= use->look_due_ns)
		look_for_holder(use);
	set_in_use(use, use->has_holder);
}
