/*
 * Tells user space what a launch's handle leads to, while the handle is sure to be alive.
 *
 * It looks once, and again when a handle may have been freed. Until user space has found the path
 * to the name, that takes a snapshot. The usual launch only finds its handle in a table.
 */
#pragma once

#include "handles_snapshot.bpf.h"

enum {
	SEEN_BUCKET_BITS = 14,
	SEEN_STATE_BITS = 40,
	/* In case a function without a probe has freed it, a handle is looked at again this often.
	 */
	SEEN_LIFETIME_SHIFT = 27,
	/* A process gets this many snapshots, and then one in each period. */
	SNAPSHOT_CREDIT = 1024,
	SNAPSHOT_PERIOD_NS = 100000000,
};

struct handle_process handle_processes[HANDLE_PROCESS_SLOTS];

/* Hashes of a process and a handle, whose low bits are mixed with when that was seen. */
__u64 seen_handles[1 << SEEN_BUCKET_BITS][2];

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, struct handle_plan);
} handle_plans SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct handle_walk);
} handle_walks SEC(".maps");

/* Per thread. */
struct handle_scratch {
	struct sighting_record record;
	struct planned_kind kind;
};

struct handle_use {
	struct task_struct *task;
	const volatile struct probe_spec *spec;
	const __u64 *words; /* Of a lower layer, only its layer_word is sure to be there. */
	__u32 pid, tid;
	__u16 probe;
	__u64 salt, site;
	__u64 recent_ns; /* Of the thread's latest call, which spares a look at the clock. */
};

static __always_inline struct handle_process *handle_process_of(__u32 pid)
{
	return &handle_processes[AT_MOST(pid % HANDLE_PROCESS_SLOTS, HANDLE_PROCESS_SLOTS - 1)];
}

/* A word's bit in a shape's `pointers`, or the one 8 further up for its `numbers`. */
__noinline int classify_word(__u64 word)
{
	__u64 unprintable = unprintable_bytes(word);
	if (!unprintable || word < (unprintable & -unprintable) >> 7)
		return 0;
	if (word < 1 << 22 || word >= 1ULL << 48)
		return 1 << 8;
	/* Between a program's own heap and the other mappings, it is rather two numbers. */
	return word < 1ULL << 32 || word >= 1ULL << 44;
}

static __always_inline struct handle_shape shape_of_piece(const struct handle_walk *walk)
{
	/* A small object's neighbours must not count. */
	__u64 count = walk->allocation_bytes ? SHAPE_WORDS : SHAPE_WORDS / 2, bits = 0;
	for (__u64 i = 0; i < SHAPE_WORDS && i < count && i < walk->piece.size / 8; i++)
		bits |= classify_word(piece_word(walk, i)) << i;
	return (struct handle_shape){ walk->allocation_bytes, bits, bits >> 8 };
}

/* Copies the plan's kind to the scratch memory if the handle is of it. */
__noinline int take_kind(struct handle_scratch *scratch, const struct planned_kind *kind)
{
	if (!scratch || !kind)
		return false;
	const struct sighting_record *record = &scratch->record;
	if (record->site < kind->site_start || record->site >= kind->site_end ||
	    (kind->first_word && kind->first_word != record->first_word) ||
	    !handle_shapes_agree(kind->shape, record->shape))
		return false;
	scratch->kind = *kind;
	return true;
}

static __always_inline void find_kind(struct handle_scratch *scratch)
{
	scratch->kind.trust = PATH_NONE;
	/* Linux 6.1 takes no key from a global function's argument. */
	__u64 salt = scratch->record.salt;
	const struct handle_plan *plan = bpf_map_lookup_elem(&handle_plans, &salt);
	for (int i = 0; plan && i < MAX_HANDLE_KINDS; i++) {
		if (take_kind(scratch, &plan->kinds[i]))
			break;
	}
}

__noinline int send_name(struct handle_walk *walk, const struct name_path *path, __u64 address)
{
	if (!walk || !path)
		return 0;
	for (int i = 0; i < MAX_PATH_HOPS && i < path->hop_count; i++) {
		address += path->hops[i];
		if (!may_read_on(walk, address) || walk->safe_after < 8)
			return 0;
		__u64 next;
		if (bpf_probe_read_user(&next, sizeof(next), (void *)address)) {
			send_paged_out(walk, address, 0);
			return 0;
		}
		address = next;
	}
	address += path->offset;
	if (may_read_on(walk, address))
		send_text(walk, address);
	return 0;
}

static __always_inline bool pay_for_snapshot(const struct record_header *header)
{
	struct handle_process *process = handle_process_of(header->pid);
	__u64 paid_until_ns = process->paid_until_ns;
	if (paid_until_ns < header->time_ns)
		paid_until_ns = header->time_ns;
	if (paid_until_ns - header->time_ns > (__u64)SNAPSHOT_CREDIT * SNAPSHOT_PERIOD_NS)
		return false;
	process->paid_until_ns = paid_until_ns + SNAPSHOT_PERIOD_NS;
	return true;
}

static __always_inline enum sighting_evidence
send_evidence(struct handle_scratch *scratch, struct handle_walk *walk, __u64 backlog_bytes)
{
	struct sighting_record *record = &scratch->record;
	if (!is_safe_to_read(walk, record->handle))
		return walk->is_busy ? SIGHTING_MISSED : SIGHTING_WILD;
	/* The launch itself will bring the page in. */
	if (!load_object(walk, record->handle, MAX_HANDLE_BYTES))
		return SIGHTING_MISSED;
	record->first_word = piece_word(walk, 0);
	record->shape = shape_of_piece(walk);
	find_kind(scratch);

	/* Copies of stacks have the ring up to twice as far. */
	if (scratch->kind.trust != PATH_SETTLED && backlog_bytes < drop_extras_above_bytes / 2 &&
	    pay_for_snapshot(&record->header)) {
		bool is_hurried = backlog_bytes > drop_extras_above_bytes / 8;
		record->whole_hops = send_snapshot(walk, is_hurried ? HURRIED_SNAPSHOT_BYTES
								    : MAX_SNAPSHOT_BYTES);
		return SIGHTING_SNAPSHOT;
	}
	if (scratch->kind.trust == PATH_NONE)
		return SIGHTING_BARE;
	record->path = scratch->kind.path;
	send_name(walk, &record->path, record->handle);
	return SIGHTING_NAME;
}

enum look { LOOK_DONE, LOOK_AGAIN, LOOK_UNREPORTED };

__noinline int look_into_handle(struct handle_scratch *scratch)
{
	__u64 backlog_bytes = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
	if (!scratch || backlog_bytes > drop_above_bytes)
		return LOOK_UNREPORTED;
	struct sighting_record *record = &scratch->record;
	record->header.time_ns = bpf_ktime_get_boot_ns();
	record->header.type = RECORD_HANDLE_MEMORY;
	record->part = HANDLE_SIGHTING;

	struct handle_walk *walk = bpf_task_storage_get(&handle_walks, bpf_get_current_task_btf(),
							NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (walk) {
		__builtin_memset(walk->regions, 0, sizeof(walk->regions));
		walk->has_failed = walk->was_busy = walk->bytes_sent = 0;
		walk->piece.header = record->header;
		walk->piece.index = 0;
		record->evidence = send_evidence(scratch, walk, backlog_bytes);
		record->piece_count = walk->piece.index;
	}
	if (!walk || walk->has_failed)
		record->evidence = SIGHTING_MISSED;

	/* The sooner there is a path, the fewer snapshots. A late read must not be too late. */
	bool is_cold = walk && record->evidence == SIGHTING_NAME && record->piece_count &&
		       walk->piece.flags & PIECE_PAGED_OUT;
	bool wakes = (record->evidence == SIGHTING_SNAPSHOT || is_cold) && !wake_sent;
	if (wakes)
		wake_sent = 1;
	if (bpf_ringbuf_output(&ring, record, sizeof(*record),
			       wakes ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
		return LOOK_UNREPORTED;
	return !walk || walk->was_busy || record->evidence == SIGHTING_MISSED ? LOOK_AGAIN
									      : LOOK_DONE;
}

/*
 * Runs at every entry. Returns false if the ring had no room to say that the handle may be another
 * kernel's by now.
 */
static __always_inline bool note_handle(struct handle_scratch *scratch,
					const struct handle_use *use)
{
	__u8 flags = use->spec->flags;
	if (UNLIKELY(flags & SPEC_NAMING))
		__sync_fetch_and_add(&handle_process_of(use->pid)->epoch, 1);
	if (!(flags & SPEC_HAS_HANDLE))
		return true;
	__u64 handle = use->words[use->spec->layer_word % ARGUMENT_WORDS];
	const struct handle_process *process = handle_process_of(use->pid);
	__u32 epoch = process->epoch;
	__u64 state = (__u64)(__u32)(epoch + process->plan_version) << 8 |
		      (__u8)(use->recent_ns >> SEEN_LIFETIME_SHIFT);
	__u64 mark = (use->salt ^ handle) * HASH_FACTOR ^ state;
	__u64 *ways = seen_handles[mark >> (64 - SEEN_BUCKET_BITS)];
	if (!UNLIKELY(ways[0] != mark && ways[1] != mark && handle))
		return true;

	struct sighting_record *record = &scratch->record;
	record->header.pid = use->pid;
	record->header.tid = use->tid;
	record->header.probe = use->probe;
	record->epoch = epoch;
	record->handle = handle;
	record->site = use->site;
	record->salt = use->salt;
	int look = look_into_handle(scratch);
	/* Only now, so that no other thread's launch comes before the record. */
	if (look == LOOK_DONE) {
		if ((ways[0] ^ mark) >> SEEN_STATE_BITS)
			ways[1] = ways[0];
		ways[0] = mark;
	}
	return look != LOOK_UNREPORTED;
}
