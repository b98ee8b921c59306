#include "stuck/one_sample.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/thread_state.h"

enum {
	PERIOD_NS = 20000,
	/* A thread that has left the CPU meanwhile is found sooner by the task iterator. */
	TIMEOUT_MS = 4,
	STACK_BYTES = 24 << 10,
	BUFFER_BYTES = 32 << 10,
};

static bool parse(const struct perf_event_mmap_page *page, struct task_registers *registers_out,
		  byte_vector *stack)
{
	const struct perf_event_header *header = (const void *)((const char *)page + getpagesize());
	if (!__atomic_load_n(&page->data_head, __ATOMIC_ACQUIRE) ||
	    header->type != PERF_RECORD_SAMPLE)
		return false;
	const uint64_t *words = (const void *)(header + 1);
	if (*words++ != PERF_SAMPLE_REGS_ABI_64)
		return false;
	*registers_out = registers_from_sample(words);
	words += __builtin_popcountll(sampled_register_mask);
	uint64_t room = *words++, filled = room ? words[room / 8] : 0;
	stack->count = 0;
	vector_append(stack, words, MIN(filled, room));
	return true;
}

struct error *one_sample_take(int tid, struct task_registers *registers_out, byte_vector *stack)
{
	struct perf_event_attr attributes = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attributes),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = PERIOD_NS,
		.sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
		.sample_regs_user = sampled_register_mask,
		.sample_stack_user = STACK_BYTES,
		.disabled = true,
		.wakeup_events = 1,
	};
	AUTO_CLOSE int fd =
		(int)syscall(SYS_perf_event_open, &attributes, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
	size_t size = (size_t)getpagesize() + MAX(BUFFER_BYTES, getpagesize());
	void *page =
		fd < 0 ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (page == MAP_FAILED)
		return error_errno(errno, "it is on a CPU, and perf cannot sample it");
	/* The event switches itself off after this many samples. */
	if (!ioctl(fd, PERF_EVENT_IOC_REFRESH, 1))
		poll(&(struct pollfd){ fd, POLLIN }, 1, TIMEOUT_MS);
	bool has_sample = parse(page, registers_out, stack);
	munmap(page, size);
	return has_sample ? NULL : error_errno(ETIMEDOUT, "perf gave no sample of it");
}
