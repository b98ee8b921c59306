#include "stuck/sleeps.h"

#include <limits.h>
#include <math.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/file.h"

/* The kernel's task states. */
enum { INTERRUPTIBLE = 1, UNINTERRUPTIBLE = 2, STOPPED = 4, TRACED = 8, FROZEN = 0x8000 };

#define BUSY_SHARE 0.5

struct system_call {
	const char *name;
	int number;
	bool takes_file;
};

/* clang-format off */
#define WAIT(name) { #name, SYS_##name }
#define ON_FILE(name) { #name, SYS_##name, true }

/* Those in which a thread commonly sleeps. */
static const struct system_call system_calls[] = {
	{ "nanosleep", SYS_clock_nanosleep }, { "select", SYS_pselect6 },
	{ "epoll_wait", SYS_epoll_pwait },
	WAIT(futex), WAIT(nanosleep), WAIT(ppoll), WAIT(wait4), WAIT(waitid), WAIT(rt_sigtimedwait),
	WAIT(rt_sigsuspend), WAIT(restart_syscall), WAIT(semtimedop), WAIT(semop), WAIT(msgrcv),
	WAIT(io_getevents), WAIT(io_uring_enter), WAIT(openat), WAIT(newfstatat), WAIT(statx),
	WAIT(mmap), WAIT(munmap), WAIT(madvise), WAIT(mlock), WAIT(clone), WAIT(execve), WAIT(sync),
	ON_FILE(ioctl), ON_FILE(read), ON_FILE(readv), ON_FILE(pread64), ON_FILE(preadv),
	ON_FILE(write), ON_FILE(writev), ON_FILE(pwrite64), ON_FILE(pwritev), ON_FILE(fsync),
	ON_FILE(fdatasync), ON_FILE(flock), ON_FILE(fcntl), ON_FILE(getdents64), ON_FILE(accept),
	ON_FILE(accept4), ON_FILE(connect), ON_FILE(recvfrom), ON_FILE(recvmsg), ON_FILE(sendto),
	ON_FILE(sendmsg),
#ifdef SYS_poll
	WAIT(poll), WAIT(select), WAIT(epoll_wait), WAIT(pause), WAIT(vfork), WAIT(open),
#endif
};
/* clang-format on */

static const struct system_call *system_call_of(const struct task_record *task)
{
	for (size_t i = 0; i < ARRAY_SIZE(system_calls); i++) {
		if (system_calls[i].number == task->system_call)
			return &system_calls[i];
	}
	return NULL;
}

static bool is_stopped(const struct task_record *task)
{
	return task->state & (STOPPED | TRACED | FROZEN) || task->flags & TASK_IS_FROZEN;
}

static bool is_asleep(const struct task_record *task)
{
	return task->state & (INTERRUPTIBLE | UNINTERRUPTIBLE) && !is_stopped(task);
}

void sleep_judge(const struct task_record *first, const struct task_record *last,
		 uint64_t watched_ns, struct stuck_thread *thread)
{
	double share = first ? (double)(last->cpu_ns - first->cpu_ns) / (double)watched_ns : NAN;
	thread->cpu_share = share > 1 ? 1 : share;
	/* A thread that polls is met awake now and then, and a busy one asleep. */
	bool has_slept = first && last->voluntary_switches != first->voluntary_switches;
	bool is_busy = has_slept ? share >= BUSY_SHARE : !is_asleep(last);
	if (is_stopped(last))
		thread->state = STUCK_STOPPED;
	else if (!is_busy)
		thread->state = last->state & UNINTERRUPTIBLE ? STUCK_BLOCKED : STUCK_SLEEPING;
	else if (share == 0 && !(last->flags & TASK_IS_ON_CPU))
		thread->state = STUCK_STARVED;
	else
		thread->state = stuck_is_in_call(thread) ? STUCK_SPINNING : STUCK_RUNNING;
}

char *sleep_reason(const struct task_record *task)
{
	if (!is_asleep(task))
		return NULL;
	if (task->flags & TASK_WAITS_FOR_IO && task->state & UNINTERRUPTIBLE)
		return must_strdup("disk");
	if (task->system_call < 0)
		return must_strdup("page fault");
	const struct system_call *call = system_call_of(task);
	return call ? must_strdup(call->name) : must_format("system call %d", task->system_call);
}

char *sleep_kernel_function(const struct task_record *task)
{
	AUTO_FREE char *path = must_format("/proc/%d/task/%d/wchan", task->pid, task->tid);
	AUTO_FREE char *name = is_asleep(task) ? file_read_all(path, NAME_MAX, NULL) : NULL;
	return name && *name && *name != '0' ? must_strdup(name) : NULL;
}

char *sleep_file(const struct task_record *task)
{
	const struct system_call *call = is_asleep(task) ? system_call_of(task) : NULL;
	if (!call || !call->takes_file)
		return NULL;
	AUTO_FREE char *link = must_format("/proc/%d/task/%d/fd/%d", task->pid, task->tid,
					   (int)task->first_argument);
	char path[PATH_MAX] = { 0 };
	return readlink(link, path, sizeof(path) - 1) > 0 ? must_strdup(path) : NULL;
}
