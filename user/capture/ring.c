#include "capture/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	/* The kernel repeats the ring after its end, so a record that wraps is in one piece. */
	OVERHANG_BYTES = 64 << 10,
	RELEASE_STEP_BYTES = 32 << 10,
};
_Static_assert(OVERHANG_BYTES > 2 * MAX_PAYLOAD_BYTES, "the longest record fits");

struct ring {
	const struct programs *programs;
	int epoll_fd;
	size_t page_bytes, mapped_bytes;
	uint64_t *consumer_position;
	const uint64_t *producer_position; /* The data starts on the page after it. */
};

struct error *ring_create(const struct programs *programs, struct ring **ring_out)
{
	struct ring *ring = NEW(struct ring);
	ring->programs = programs;
	ring->page_bytes = (size_t)sysconf(_SC_PAGESIZE);
	ring->mapped_bytes = ring->page_bytes + programs->ring_bytes + OVERHANG_BYTES;
	ring->consumer_position = mmap(NULL, ring->page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED,
				       programs->ring_fd, 0);
	ring->producer_position = mmap(NULL, ring->mapped_bytes, PROT_READ, MAP_SHARED,
				       programs->ring_fd, (off_t)ring->page_bytes);
	/* Edge-triggered, or it would be readable whenever it holds anything. */
	struct epoll_event wake = { .events = EPOLLIN | EPOLLET };
	ring->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (ring->consumer_position == MAP_FAILED || ring->producer_position == MAP_FAILED ||
	    epoll_ctl(ring->epoll_fd, EPOLL_CTL_ADD, programs->ring_fd, &wake)) {
		struct error *err = error_errno(errno, "cannot map the ring");
		ring_destroy(ring);
		return err;
	}
	*ring_out = ring;
	return NULL;
}

void ring_destroy(struct ring *ring)
{
	if (!ring)
		return;
	if (ring->consumer_position != MAP_FAILED)
		munmap(ring->consumer_position, ring->page_bytes);
	if (ring->producer_position != MAP_FAILED)
		munmap((void *)ring->producer_position, ring->mapped_bytes);
	close_indirect(&ring->epoll_fd);
	free(ring);
}

int ring_fd(const struct ring *ring)
{
	return ring->epoll_fd;
}

bool ring_is_empty(const struct ring *ring)
{
	return *ring->consumer_position ==
	       __atomic_load_n(ring->producer_position, __ATOMIC_ACQUIRE);
}

bool ring_drain(struct ring *ring,
		bool (*visit)(void *context, const struct record_header *record, size_t size),
		void *context)
{
	struct epoll_event wake;
	epoll_wait(ring->epoll_fd, &wake, 1, 0);

	const char *data = (const char *)ring->producer_position + ring->page_bytes;
	uint64_t end = __atomic_load_n(ring->producer_position, __ATOMIC_ACQUIRE);
	uint64_t position = *ring->consumer_position, released = position;
	uint32_t size = 0;
	while (position < end) {
		const char *slot = data + (position & (ring->programs->ring_bytes - 1));
		size = __atomic_load_n((const uint32_t *)slot, __ATOMIC_ACQUIRE);
		if (size & BPF_RINGBUF_BUSY_BIT ||
		    !visit(context, (const void *)(slot + BPF_RINGBUF_HDR_SZ), size))
			break;
		position += (BPF_RINGBUF_HDR_SZ + size + 7) & ~7U;
		if (position - released >= RELEASE_STEP_BYTES) {
			released = position;
			__atomic_store_n(ring->consumer_position, position, __ATOMIC_RELEASE);
		}
	}
	__atomic_store_n(ring->consumer_position, position, __ATOMIC_RELEASE);
	*ring->programs->wake_sent = 0;
	return !(size & BPF_RINGBUF_BUSY_BIT);
}
