#include "timing/agent_memory.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/futex.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "process/procfs.h"

/* In a slot that was read before an earlier one was whole. */
#define TAKEN_STAMP(position) (~(position))
/* What a target can add to the count of losses in one read. */
#define MAX_LOST_AT_ONCE UINT32_MAX

/* A file that could shrink would kill gpuobs with SIGBUS. */
static bool is_sealed_memory(int fd)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs system;
	struct stat status;
	return seals > 0 && seals & F_SEAL_SHRINK && !fstatfs(fd, &system) &&
	       system.f_type == TMPFS_MAGIC && !fstat(fd, &status) &&
	       status.st_size >= AGENT_HEADER_BYTES;
}

static struct error *map_memory(struct agent_memory *memory)
{
	struct agent_header head;
	if (!is_sealed_memory(memory->fd) ||
	    pread(memory->fd, &head, sizeof(head), 0) != sizeof(head) || head.magic != AGENT_MAGIC)
		return error_errno(ESRCH, "no agent's memory");
	if (head.version != AGENT_PROTOCOL_VERSION ||
	    lseek(memory->fd, 0, SEEK_END) != AGENT_MEMORY_BYTES)
		return error_create("its agent is of another gpuobs version");
	/* A lock on the agent's own open file would outlast gpuobs, since its mapping keeps that.
	 */
	int own_fd = open(file_path_of(memory->fd).text, O_RDWR | O_CLOEXEC | O_NONBLOCK);
	if (own_fd < 0)
		return error_errno(errno, "its agent's memory cannot be opened");
	close(memory->fd);
	memory->fd = own_fd;
	void *header =
		mmap(NULL, AGENT_MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, memory->fd, 0);
	if (header == MAP_FAILED)
		return error_errno(errno, "its agent's memory cannot be mapped");
	/* A child of gpuobs would keep the lock. */
	madvise(header, AGENT_MEMORY_BYTES, MADV_DONTFORK);
	memory->header = header;
	memory->own_pid = head.pid;
	memory->created_ns = head.created_ns;
	return NULL;
}

struct error *agent_memory_create(int fd, int pid, struct agent_memory **memory_out)
{
	struct agent_memory *memory = NEW(struct agent_memory);
	memory->fd = fd;
	struct error *err = map_memory(memory);
	uint32_t own_pid = (uint32_t)procfs_innermost_id(pid, pid, &memory->is_nested);
	/* A child has its parent's for a moment. */
	if (!err && own_pid && own_pid != memory->own_pid)
		err = error_errno(ESRCH, "another process's memory");
	memory->is_nested = memory->is_nested || memory->own_pid != (uint32_t)pid;
	memory->clock_offset_ns = clock_namespace_offset_ns(pid);
	memory->created_ns = MIN(memory->created_ns - memory->clock_offset_ns, clock_now_ns());
	if (err)
		agent_memory_destroy(memory);
	*memory_out = err ? NULL : memory;
	return err;
}

void agent_memory_destroy(struct agent_memory *memory)
{
	if (!memory)
		return;
	if (memory->is_claimed) {
		agent_memory_let_sleep(memory);
		fallocate(memory->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  AGENT_HEADER_BYTES, AGENT_MEMORY_BYTES - AGENT_HEADER_BYTES);
	}
	if (memory->header)
		munmap(memory->header, AGENT_MEMORY_BYTES);
	close_indirect(&memory->fd);
	free(memory);
}

static void change_session(struct agent_memory *memory)
{
	memory->session = MAX(memory->session + 1, AGENT_FIRST_SESSION + 1);
	memory->header->session = memory->session;
}

static void tell_agent(const struct agent_memory *memory)
{
	syscall(SYS_futex, &memory->header->session, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
}

static uint64_t extend_lease(struct agent_memory *memory, uint64_t now_ns)
{
	memory->lease_end_ns = now_ns + AGENT_LEASE_NS;
	return atomic_exchange(&memory->header->awake_until_ns,
			       memory->lease_end_ns + memory->clock_offset_ns);
}

bool agent_memory_claim(struct agent_memory *memory, uint32_t wanted_hooks)
{
	/* The kernel lets go of it at kill -9 too. */
	if (flock(memory->fd, LOCK_EX | LOCK_NB))
		return false;
	struct agent_header *header = memory->header;
	memory->is_claimed = true;
	memory->session = header->session;
	memory->was_awake = memory->session == AGENT_FIRST_SESSION && header->awake_until_ns;
	if (memory->session != AGENT_FIRST_SESSION) {
		header->tail = memory->tail = header->head;
		memory->lost = header->lost;
	}
	header->wanted_hooks = wanted_hooks;
	/* Names are sent again from here on, so this follows the skip, and leads the lease. */
	change_session(memory);
	extend_lease(memory, clock_now_ns());
	/* Its thread may have answered that session while it was still dormant. */
	change_session(memory);
	tell_agent(memory);
	return true;
}

uint64_t agent_memory_renew(struct agent_memory *memory, uint64_t now_ns)
{
	uint64_t old_end_ns = memory->lease_end_ns;
	if (!old_end_ns || extend_lease(memory, now_ns))
		return 0;
	change_session(memory);
	tell_agent(memory);
	return MIN(old_end_ns, now_ns);
}

void agent_memory_let_sleep(struct agent_memory *memory)
{
	if (!memory->lease_end_ns)
		return;
	memory->header->awake_until_ns = memory->lease_end_ns = 0;
	change_session(memory);
	tell_agent(memory);
}

bool agent_memory_has_answered(const struct agent_memory *memory)
{
	const struct agent_header *header = memory->header;
	return !(header->hooks >> AGENT_CUDA & 1) || header->cuda_session == memory->session ||
	       header->cuda_state == AGENT_CUDA_NO_THREAD;
}

union record_copy {
	struct agent_record record;
	uint64_t alignment;
	char bytes[AGENT_MAX_RECORD_BYTES + AGENT_SLOT_BYTES];
};

/* Returns how many slots it has, or 0 if it is damaged. */
static uint64_t copy_record(struct agent_header *header, uint64_t position, uint64_t end,
			    union record_copy *copy)
{
	static const size_t least_sizes[AGENT_RECORD_KINDS] = {
		[AGENT_RECORD_NAME] = sizeof(struct agent_name),
		[AGENT_RECORD_DEVICE] = sizeof(struct agent_device),
		[AGENT_RECORD_SUBMIT] = sizeof(struct agent_submit),
		[AGENT_RECORD_DONE] = sizeof(struct agent_done),
		[AGENT_RECORD_RAN] = sizeof(struct agent_ran),
		[AGENT_RECORD_WAIT] = sizeof(struct agent_wait),
		[AGENT_RECORD_RANGE] = sizeof(struct agent_range),
		[AGENT_RECORD_FAILED] = sizeof(struct agent_failed),
	};
	memcpy(copy->bytes, agent_slot_at(header, position)->bytes, AGENT_SLOT_BYTES);
	/* Or the compiler may read the shared bytes again in place of the copy. */
	atomic_signal_fence(memory_order_seq_cst);
	size_t kind = copy->record.kind, size = copy->record.size;
	uint64_t slots = agent_slots_for(size);
	if (kind >= AGENT_RECORD_KINDS || size < least_sizes[kind] ||
	    size > AGENT_MAX_RECORD_BYTES || slots > end - position)
		return 0;
	for (uint64_t i = 1; i < slots; i++)
		memcpy(copy->bytes + i * AGENT_SLOT_BYTES,
		       agent_slot_at(header, position + i)->bytes, AGENT_SLOT_BYTES);
	copy->bytes[size] = '\0';
	return slots;
}

/* A thread that is preempted inside its record must not hold up those of the others. */
static void take_slots(struct agent_memory *memory, uint64_t position, uint64_t slots)
{
	if (position == memory->tail) {
		memory->tail += slots;
		return;
	}
	for (uint64_t i = position; i != position + slots; i++)
		agent_slot_at(memory->header, i)->stamp = TAKEN_STAMP(i);
}

uint64_t agent_memory_read(struct agent_memory *memory,
			   void (*visit)(void *context, const struct agent_record *record),
			   void *context)
{
	struct agent_header *header = memory->header;
	uint64_t end = header->head, reported_lost = header->lost;
	uint64_t lost = MIN(reported_lost - memory->lost, MAX_LOST_AT_ONCE);
	memory->lost = reported_lost;
	if (end - memory->tail > AGENT_SLOTS) {
		memory->tail = end;
		lost++;
	}
	union record_copy copy;
	for (uint64_t position = memory->tail, slots; position != end; position += slots) {
		uint64_t stamp = agent_slot_at(header, position)->stamp;
		slots = 1;
		if (stamp == position + 1) {
			uint64_t copied = copy_record(header, position, end, &copy);
			if (copied)
				visit(context, &copy.record);
			lost += !copied;
			/* The length of a damaged one is unknown, so the rest goes with it. */
			slots = copied ? copied : end - position;
		} else if (stamp != TAKEN_STAMP(position)) {
			continue;
		}
		take_slots(memory, position, slots);
	}
	header->tail = memory->tail;
	return lost;
}
