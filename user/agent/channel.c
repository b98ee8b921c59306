#include "agent/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "agent/offer.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL

enum { TOLD_PLACES = 1 << 13, ALL_HOOKS = (1 << AGENT_HOOKS) - 1 };

static struct agent_header unshared;
struct agent_header *_Atomic channel = &unshared;

static _Atomic uint32_t hooks;
static uint64_t forks;
static _Atomic uint64_t told[TOLD_PLACES];
static _Thread_local uint32_t own_tid;

static int create_memory(void)
{
	/* Even a memfd may not pass this limit, and the signal for that would kill the program. */
	struct rlimit limit;
	if (getrlimit(RLIMIT_FSIZE, &limit) || limit.rlim_cur < AGENT_MEMORY_BYTES)
		return -1;
	int fd = memfd_create(AGENT_MEMORY_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd >= 0 && (ftruncate(fd, AGENT_MEMORY_BYTES) ||
			fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL))) {
		close(fd);
		return -1;
	}
	return fd;
}

/* A child of a process that is awake starts awake, since gpuobs will come to it too. */
static void describe(struct agent_header *header, int fd, uint32_t inherited_hooks)
{
	header->version = AGENT_PROTOCOL_VERSION;
	header->pid = (uint32_t)getpid();
	header->created_ns = read_clock_ns(CLOCK_BOOTTIME);
	header->hooks = hooks;
	int socket = offer_connect();
	if (socket >= 0 || inherited_hooks) {
		header->wanted_hooks = inherited_hooks ? inherited_hooks : ALL_HOOKS;
		header->session = AGENT_FIRST_SESSION;
		header->awake_until_ns = header->created_ns + AGENT_LEASE_NS;
	}
	__atomic_store_n(&header->magic, AGENT_MAGIC, __ATOMIC_RELEASE);
	if (socket >= 0)
		offer_send(socket, fd);
}

static void share_memory(uint32_t inherited_hooks)
{
	int saved_errno = errno, cancel_state;
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	int fd = create_memory();
	void *memory =
		fd < 0 ? MAP_FAILED
		       : mmap(NULL, AGENT_MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory != MAP_FAILED) {
		madvise(memory, AGENT_MEMORY_BYTES, MADV_DONTDUMP);
		describe(memory, fd, inherited_hooks);
		channel = memory;
	}
	if (fd >= 0)
		close(fd);
	pthread_setcancelstate(cancel_state, NULL);
	errno = saved_errno;
}

/* At once, and not at its first call, which gpuobs would have no way to notice. */
static void leave_parent(void)
{
	struct agent_header *parents = channel;
	if (parents == &unshared)
		return;
	bool is_awake = parents->awake_until_ns > read_clock_ns(CLOCK_BOOTTIME);
	uint32_t wanted_hooks = is_awake ? parents->wanted_hooks : 0;
	channel = &unshared;
	munmap(parents, AGENT_MEMORY_BYTES);
	hooks &= ~(1U << AGENT_CUDA);
	own_tid = 0;
	forks++;
	share_memory(wanted_hooks);
}

static void share_first_memory(void)
{
	if (!pthread_atfork(NULL, NULL, leave_parent))
		share_memory(0);
}

void channel_open(enum agent_hook hook)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	hooks |= 1U << hook;
	pthread_once(&once, share_first_memory);
	channel->hooks |= 1U << hook;
}

uint64_t channel_time_if_awake(enum agent_hook hook)
{
	struct agent_header *header = channel;
	uint64_t until_ns = header->awake_until_ns;
	if (!until_ns)
		return 0;
	uint64_t now_ns = read_clock_ns(CLOCK_BOOTTIME);
	if (now_ns > until_ns &&
	    (atomic_compare_exchange_strong(&header->awake_until_ns, &until_ns, 0) || !until_ns)) {
		header->lapses++;
		return 0;
	}
	return header->wanted_hooks >> hook & 1 ? now_ns : 0;
}

static void copy_in(struct agent_header *header, uint64_t first, size_t offset, const char *bytes,
		    size_t size)
{
	while (size) {
		size_t inside = offset % AGENT_SLOT_BYTES;
		size_t part = size < AGENT_SLOT_BYTES - inside ? size : AGENT_SLOT_BYTES - inside;
		memcpy(agent_slot_at(header, first + offset / AGENT_SLOT_BYTES)->bytes + inside,
		       bytes, part);
		offset += part;
		bytes += part;
		size -= part;
	}
}

bool channel_send(enum agent_record_kind kind, struct agent_record *record, size_t size,
		  const void *rest, size_t rest_size)
{
	struct agent_header *header = channel;
	if (header == &unshared)
		return false;
	if (!own_tid)
		own_tid = (uint32_t)gettid();
	*record = (struct agent_record){ kind, size + rest_size, own_tid };

	uint64_t slots = agent_slots_for(record->size), first = header->head;
	do {
		/* Signed, because the tail may have passed a head that was read before it. */
		if ((int64_t)(first + slots - header->tail) > AGENT_SLOTS) {
			header->lost++;
			return false;
		}
	} while (!atomic_compare_exchange_weak(&header->head, &first, first + slots));
	copy_in(header, first, 0, (const char *)record, size);
	copy_in(header, first, size, rest, rest_size);
	atomic_store_explicit(&agent_slot_at(header, first)->stamp, first + 1,
			      memory_order_release);
	return true;
}

static _Atomic uint64_t *told_place(uint64_t id)
{
	return &told[(id * GOLDEN_RATIO >> 32) % TOLD_PLACES];
}

static uint64_t in_this_session(uint64_t id)
{
	return id ^ ((forks << 32) + channel->session + 1) * GOLDEN_RATIO;
}

bool channel_has_told(uint64_t id)
{
	return *told_place(id) == in_this_session(id);
}

void channel_note_told(uint64_t id)
{
	*told_place(id) = in_this_session(id);
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	__uint128_t product = (__uint128_t)(hash ^ word) * GOLDEN_RATIO;
	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t hash_text(const char *text, size_t size)
{
	uint64_t hash = mix(GOLDEN_RATIO, size), word;
	for (; size >= sizeof(word); text += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, text, sizeof(word));
		hash = mix(hash, word);
	}
	for (word = 0; size--;)
		word = word << 8 | (unsigned char)text[size];
	return mix(mix(hash, word), 0) | 1;
}

/* By content: a driver may give the address of an unloaded kernel's name to another. */
uint64_t channel_name(const char *text)
{
	size_t size = text ? strlen(text) : 0;
	if (!size)
		return 0;
	struct agent_name name = { .id = hash_text(text, size) };
	if (channel_has_told(name.id))
		return name.id;
	uint64_t stamp = in_this_session(name.id);
	if (!channel_send(AGENT_RECORD_NAME, &name.record, sizeof(name), text,
			  size > AGENT_MAX_NAME_BYTES ? AGENT_MAX_NAME_BYTES + 1 : size))
		return 0;
	*told_place(name.id) = stamp;
	return name.id;
}
