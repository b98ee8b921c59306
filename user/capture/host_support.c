#include "capture/host_support.h"

#include <errno.h>
#include <sched.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"

#define CALIBRATION_NS (5 * NS_PER_MS)
#define RATE_LIMIT_PATH "/proc/sys/kernel/perf_event_max_sample_rate"

/* Older headers lack these, which have the same numbers on every CPU. */
enum { FUTEX_WAITV_NUMBER = 449, FUTEX_WAIT_NUMBER = 455 };

static const uint8_t kinds[SYSTEM_CALLS] = {
	[SYS_futex] = SYSTEM_CALL_FUTEX,
	[FUTEX_WAIT_NUMBER] = SYSTEM_CALL_FUTEX,
	[FUTEX_WAITV_NUMBER] = SYSTEM_CALL_LOCK,
	[SYS_flock] = SYSTEM_CALL_LOCK,
	[SYS_fcntl] = SYSTEM_CALL_LOCK,
	[SYS_semop] = SYSTEM_CALL_LOCK,
	[SYS_semtimedop] = SYSTEM_CALL_LOCK,
	[SYS_nanosleep] = SYSTEM_CALL_SLEEP,
	[SYS_clock_nanosleep] = SYSTEM_CALL_SLEEP,
	[SYS_pselect6] = SYSTEM_CALL_SELECT,
	[SYS_ppoll] = SYSTEM_CALL_POLL,
	[SYS_io_getevents] = SYSTEM_CALL_DISK,
	[SYS_execve] = SYSTEM_CALL_EXEC,
	[SYS_execveat] = SYSTEM_CALL_EXEC,
#ifdef SYS_select
	[SYS_select] = SYSTEM_CALL_SELECT,
	[SYS_poll] = SYSTEM_CALL_POLL,
	[SYS_pause] = SYSTEM_CALL_SLEEP,
#endif
};

static const uint16_t file_calls[] = {
	SYS_read,
	SYS_write,
	SYS_readv,
	SYS_writev,
	SYS_pread64,
	SYS_pwrite64,
	SYS_preadv,
	SYS_pwritev,
	SYS_preadv2,
	SYS_pwritev2,
	SYS_fsync,
	SYS_fdatasync,
	SYS_sync,
	SYS_syncfs,
	SYS_msync,
	SYS_openat,
	SYS_newfstatat,
	SYS_statx,
	SYS_getdents64,
	SYS_ftruncate,
	SYS_fallocate,
	SYS_unlinkat,
	SYS_sync_file_range,
	SYS_renameat2,
	SYS_copy_file_range,
#ifdef SYS_open
	SYS_open,
	SYS_stat,
	SYS_lstat,
	SYS_unlink,
	SYS_rename,
#endif
};

void host_list_system_calls(volatile __u8 kinds_out[SYSTEM_CALLS])
{
	for (size_t number = 0; number < SYSTEM_CALLS; number++)
		kinds_out[number] = kinds[number];
	for (size_t i = 0; i < ARRAY_SIZE(file_calls); i++)
		kinds_out[file_calls[i]] = SYSTEM_CALL_FILE;
}

static unsigned long parse_version(const char *text)
{
	unsigned long version = 0;
	char *end = (char *)text;
	for (int part = 0; part < 3; part++)
		version = version * 1000 + strtoul(end + (part && *end == '.'), &end, 10);
	return version;
}

/* From commit 0aef499f3172 until d319f344561d, a hardened copy takes the lock of vmalloc areas. */
bool host_stacks_are_safe_on(const char *release, const char *version)
{
	/* Debian's release always ends in 0. */
	const char *debians = strstr(version, "Debian ");
	unsigned long number = parse_version(debians ? debians + strlen("Debian ") : release);
	return number < 5019000 || number >= 6003010 || (number >= 6001036 && number < 6002000);
}

struct error *host_check_stacks(void)
{
	struct utsname system;
	uname(&system);
	if (host_stacks_are_safe_on(system.release, system.version))
		return NULL;
	return error_create("samples and time off the CPU have no stacks, because Linux %s can "
			    "deadlock on reading them; 6.1.36 and 6.3.10 cure that",
			    system.release);
}

static int open_event(const struct perf_event_attr *attr, int pid, int cpu)
{
	return (int)syscall(SYS_perf_event_open, attr, pid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

struct error *host_find_timer(unsigned int hz, struct perf_event_attr *attr_out)
{
	AUTO_FREE char *limit = file_read_all(RATE_LIMIT_PATH, 32, &(size_t){ 0 });
	if (limit && strtoul(limit, NULL, 10) < hz)
		return error_create(
			"the kernel allows %lu samples a second; lower --cpu-sample, or "
			"raise kernel.perf_event_max_sample_rate",
			strtoul(limit, NULL, 10));
	*attr_out = (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(*attr_out),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = NS_PER_S / hz,
		.disabled = 1,
		.exclude_idle = 1,
	};
	AUTO_CLOSE int fd = open_event(attr_out, -1, sched_getcpu());
	return fd < 0 ? error_errno(errno, "cannot sample the CPUs through perf_event_open") : NULL;
}

/* Returns 0 if the processor does not count them. */
static double measure_cycles_per_second(const struct perf_event_attr *counting)
{
	AUTO_CLOSE int fd = open_event(counting, 0, -1);
	uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID), spent_ns = 0, cycles = 0;
	while (fd >= 0 && spent_ns < CALIBRATION_NS)
		spent_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
	return fd >= 0 && read(fd, &cycles, sizeof(cycles)) == sizeof(cycles)
		       ? (double)cycles * NS_PER_S / (double)spent_ns
		       : 0;
}

struct error *host_find_branches(unsigned int hz, struct perf_event_attr *attr_out)
{
	struct perf_event_attr attr = { .type = PERF_TYPE_HARDWARE,
					.size = sizeof(attr),
					.config = PERF_COUNT_HW_CPU_CYCLES };
	/* The kernel's own choice of a period would shrink on a CPU that is mostly idle. */
	attr.sample_period = (uint64_t)(measure_cycles_per_second(&attr) / hz);
	if (!attr.sample_period)
		return error_create("this processor shows no performance counters, as in most "
				    "virtual machines");
	attr.sample_type = PERF_SAMPLE_BRANCH_STACK;
	attr.branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_ANY;
	attr.disabled = 1;
	AUTO_CLOSE int fd = open_event(&attr, -1, sched_getcpu());
	if (fd < 0)
		return error_errno(errno, "this processor does not give its last branches");
	*attr_out = attr;
	return NULL;
}

size_t host_decode_branches(const struct host_stack_record *record, struct branch *branches_out)
{
	_Static_assert(sizeof(struct perf_branch_entry) == BRANCH_WORDS * 8UL,
		       "BPF counts in words");
	/* The records stand still there, so each sample of a system call would repeat them. */
	if (record->is_in_kernel)
		return 0;
	size_t kept = 0;
	for (size_t i = 0; i < record->branch_count; i++) {
		struct perf_branch_entry entry;
		memcpy(&entry, &record->words[i * BRANCH_WORDS], sizeof(entry));
		/* A return to user space would give a kernel address away. */
		if ((int64_t)entry.from > 0 && (int64_t)entry.to > 0)
			branches_out[kept++] =
				(struct branch){ entry.from,	entry.to,	 entry.cycles,
						 entry.mispred, entry.predicted, entry.in_tx,
						 entry.abort };
	}
	return kept;
}

struct error *host_start_sampling(const struct perf_event_attr *best,
				  const struct perf_event_attr *timer, int program_fd,
				  int_vector *fds)
{
	for (int cpu = 0, cpus = (int)sysconf(_SC_NPROCESSORS_CONF); cpu < cpus; cpu++) {
		int fd = open_event(best, -1, cpu);
		if (fd < 0)
			fd = open_event(timer, -1, cpu);
		if (fd < 0 && errno == ENODEV)
			continue; /* The CPU is offline. */
		if (fd >= 0)
			vector_push(fds, fd);
		if (fd < 0 || ioctl(fd, PERF_EVENT_IOC_SET_BPF, program_fd) ||
		    ioctl(fd, PERF_EVENT_IOC_ENABLE, 0))
			return error_errno(errno, "cannot sample CPU %d", cpu);
	}
	return NULL;
}
