/*
 * The one program behind every probe. The attach cookie picks a probe_spec, which says what to
 * read.
 *
 * Entry and return are separate records, so that a call which never returns is seen too.
 */
#include "calls.h"
#include "frames.bpf.h"
#include "nesting.bpf.h"
#include "pids.bpf.h"

char LICENSE[] SEC("license") = "Dual BSD/GPL";

/* What a session program answers at entry. */
enum {
	ARM_RETURN = 0,
	SKIP_RETURN = 1
};

const volatile struct probe_spec specs[MAX_PROBES];
const volatile __u64 wake_above_bytes;
/* New calls are dropped above this, which leaves room for the returns and names of earlier ones. */
const volatile __u64 drop_above_bytes;
const volatile bool with_stacks;

__u32 recording;
__u32 wake_sent; /* User space clears it when it has drained the ring. */
__u32 never_set;
struct ring_losses losses;

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
} ring SEC(".maps");

/* Scratch is per thread and not per CPU, because uprobe programs can be preempted. */
struct thread {
	__u64 host_ids;
	__u32 pid, tid;
	__u64 name_sent;
	struct nesting nesting;
	struct open_call call;
	struct arguments args;
	struct frame_walk walk;
	union {
		struct entry_record entry;
		struct return_record exit;
		struct {
			struct record_header header;
			__u64 size;
			char bytes[SHORT_PAYLOAD_BYTES];
		} payload;
	};
};

struct {
	__uint(type, BPF_MAP_TYPE_TASK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct thread);
} threads SEC(".maps");

#define DEFINE_NO_PROGRAMS(name)                                                                   \
	struct {                                                                                   \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY);                                             \
		__uint(max_entries, 1);                                                            \
		__type(key, __u32);                                                                \
		__type(value, __u32);                                                              \
	} name SEC(".maps")

/* Programs with different attach types may not share one. */
DEFINE_NO_PROGRAMS(no_programs);
DEFINE_NO_PROGRAMS(no_session_programs);

/*
 * From Linux 6.13 a program's stack may be per CPU, and a uprobe program that is preempted then
 * finds it overwritten. The verifier keeps the ordinary stack for any program with a tail call.
 */
static __always_inline void keep_stack_per_thread(struct pt_regs *regs, void *empty_array)
{
	if (never_set)
		bpf_tail_call(regs, empty_array, 0);
}

static __always_inline void count_loss(__u64 *counter)
{
	__u64 now_ns = bpf_ktime_get_boot_ns();
	if (!losses.first_ns)
		losses.first_ns = now_ns;
	losses.last_ns = now_ns;
	__sync_fetch_and_add(counter, 1);
}

static __always_inline __u64 *loss_counter(__u8 category, __u64 *for_slices)
{
	return category == SPEC_BOOKKEEPING ? &losses.bookkeeping : for_slices;
}

static __always_inline void fill_header(struct record_header *header, const struct thread *thread,
					union probe_cookie cookie, __u8 type, __u64 depth)
{
	*header = (struct record_header){
		.time_ns = bpf_ktime_get_boot_ns(),
		.pid = thread->pid,
		.tid = thread->tid,
		.probe = cookie.probe,
		.type = type,
		.flags = cookie.flags,
		.depth = depth,
	};
}

/* User space drains on a timer. It is woken only when the ring fills faster than that. */
static __always_inline bool send_entry(struct entry_record *entry, __u64 word_count, bool may_drop)
{
	__u64 backlog_bytes = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA);
	__u64 wake = BPF_RB_NO_WAKEUP;
	if (may_drop && backlog_bytes > drop_above_bytes)
		return false;
	if (backlog_bytes > wake_above_bytes && !wake_sent) {
		wake_sent = 1;
		wake = BPF_RB_FORCE_WAKEUP;
	}
	__u64 size = __builtin_offsetof(struct entry_record, words) + word_count * 8;
	barrier_var(size);
	return size <= sizeof(*entry) && !bpf_ringbuf_output(&ring, entry, size, wake);
}

static __always_inline void send_thread_name(struct thread *thread, union probe_cookie cookie)
{
	fill_header(&thread->payload.header, thread, cookie, RECORD_THREAD_NAME, 0);
	thread->payload.size = THREAD_NAME_BYTES;
	bpf_get_current_comm(thread->payload.bytes, THREAD_NAME_BYTES);
	thread->name_sent = !bpf_ringbuf_output(&ring, &thread->payload,
						sizeof(struct payload_record) + THREAD_NAME_BYTES,
						BPF_RB_NO_WAKEUP);
}

static __always_inline bool send_long_payload(const struct record_header *header, __u8 kind,
					      const struct open_call *call)
{
	struct payload_record *record =
		bpf_ringbuf_reserve(&ring, sizeof(*record) + MAX_PAYLOAD_BYTES, 0);
	if (!record)
		return false;
	record->header = *header;

	const void *source = (void *)call->payload_pointer;
	long size;
	if (kind == PAYLOAD_STRING) {
		size = bpf_probe_read_user_str(record->bytes, MAX_PAYLOAD_BYTES, source);
	} else {
		size = MAX_PAYLOAD_BYTES;
		if (call->payload_count < MAX_PAYLOAD_BYTES / 8)
			size = (long)(call->payload_count & (MAX_PAYLOAD_BYTES / 8 - 1)) * 8;
		if (bpf_probe_read_user(record->bytes, size, source))
			size = 0;
	}
	record->size = size > 0 ? size : 0;
	if (size == MAX_PAYLOAD_BYTES)
		record->header.flags |= RECORD_CUT;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return true;
}

/* A size of 0 says that the memory could not be read. */
static __always_inline void send_payload(struct thread *thread, union probe_cookie cookie,
					 __u8 kind, const struct open_call *call, __u64 depth)
{
	if (kind == PAYLOAD_NONE || !call->payload_pointer)
		return;
	fill_header(&thread->payload.header, thread, cookie, RECORD_PAYLOAD, depth);
	long size = SHORT_PAYLOAD_BYTES;
	if (kind == PAYLOAD_STRING)
		size = bpf_probe_read_user_str(thread->payload.bytes, SHORT_PAYLOAD_BYTES,
					       (void *)call->payload_pointer);
	thread->payload.size = size > 0 ? size : 0;
	bool sent = size < SHORT_PAYLOAD_BYTES
			    ? !bpf_ringbuf_output(&ring, &thread->payload, sizeof(thread->payload),
						  BPF_RB_NO_WAKEUP)
			    : send_long_payload(&thread->payload.header, kind, call);
	if (!sent)
		count_loss(&losses.bookkeeping);
}

static __always_inline const volatile struct probe_spec *spec_of(union probe_cookie cookie)
{
	return &specs[cookie.probe & (MAX_PROBES - 1)];
}

static __always_inline __u64 argument(const struct thread *thread, __u8 slot)
{
	return slot < thread->args.readable_slots ? thread->args.slots[slot % ARGUMENT_SLOTS] : 0;
}

static __always_inline void fetch_values(struct thread *thread,
					 const volatile struct probe_spec *spec)
{
	struct entry_record *entry = &thread->entry;
	entry->header.missing = 0;
	for (int i = 0; i < MAX_VALUES && i < spec->value_count; i++) {
		__u8 slot = spec->fetches[i].slot;
		__u64 size = spec->fetches[i].size;
		__u64 value = thread->args.slots[slot % ARGUMENT_SLOTS];
		entry->words[i] = value;
		/* Null pointers are common, and a read that faults is slow. */
		if (slot >= thread->args.readable_slots ||
		    (size &&
		     (!value || bpf_probe_read_user(&entry->words[i], size == 4 ? 4 : 8,
						    (void *)value + spec->fetches[i].offset))))
			entry->header.missing |= 1 << i;
	}
}

/* Describes the new call in thread->call. */
static __always_inline void read_call(struct pt_regs *regs, struct thread *thread,
				      union probe_cookie cookie)
{
	const volatile struct probe_spec *spec = spec_of(cookie);
	read_arguments(regs, spec->stack_slots, &thread->args);
	thread->call = (struct open_call){
		.sp = regs->sp,
		.site = regs->ip,
		.first_argument = thread->args.slots[0],
		.probe = cookie.probe,
		.category = spec->category,
		.layer = spec->layer,
	};
	thread->call.out_pointer = argument(thread, spec->out_slot);
	thread->call.payload_pointer = argument(thread, spec->payload_slot);
	thread->call.payload_count = argument(thread, spec->payload_count_slot);
	fetch_values(thread, spec);
}

static __always_inline bool send_call(struct thread *thread, union probe_cookie cookie, __u8 type,
				      __u64 depth, __u64 frame_count)
{
	struct entry_record *entry = &thread->entry;
	__u16 missing = entry->header.missing;
	fill_header(&entry->header, thread, cookie, type, depth);
	entry->header.missing = missing;
	entry->bookkeeping_lost = losses.bookkeeping;
	return send_entry(entry, spec_of(cookie)->value_count + frame_count,
			  type == RECORD_ENTRY && thread->call.category != SPEC_BOOKKEEPING);
}

static __always_inline void join_outer_call(struct thread *thread, union probe_cookie cookie,
					    struct open_call *outer, __u64 depth)
{
	outer->layer_sp = thread->call.sp;
	outer->layer_site = thread->call.site;
	if (outer->recorded && !send_call(thread, cookie, RECORD_LAYER, depth, 0))
		count_loss(&losses.details);
}

static __always_inline struct thread *current_thread(union probe_cookie cookie)
{
	struct task_struct *task = bpf_get_current_task_btf();
	struct thread *thread =
		bpf_task_storage_get(&threads, task, NULL, BPF_LOCAL_STORAGE_GET_F_CREATE);
	if (!thread) {
		count_loss(loss_counter(spec_of(cookie)->category, &losses.calls));
		return NULL;
	}
	/* A thread that calls exec takes over its leader's id. */
	__u64 host_ids = bpf_get_current_pid_tgid();
	if (thread->host_ids != host_ids) {
		thread->host_ids = host_ids;
		thread->tid = visible_id(task);
		thread->pid = visible_id(BPF_CORE_READ(task, group_leader));
		thread->name_sent = false;
	}
	/* Single links filter by address space, which a vfork child shares with its parent. */
	return thread->pid == cookie.pid ? thread : NULL;
}

static __always_inline int handle_entry(struct pt_regs *regs)
{
	union probe_cookie cookie = { .bits = bpf_get_attach_cookie(regs) };
	struct thread *thread = recording ? current_thread(cookie) : NULL;
	if (!thread)
		return SKIP_RETURN;
	if (!thread->name_sent)
		send_thread_name(thread, cookie);

	struct nesting *nesting = &thread->nesting;
	struct open_call *call = &thread->call;
	drop_abandoned_calls(nesting, regs->sp);
	read_call(regs, thread, cookie);

	struct open_call *untimed = &nesting->calls[UNTIMED_DEPTH];
	struct open_call *top = timed_call(nesting, nesting->depth - 1);
	bool inside_untimed = untimed->sp && is_inside_untimed(untimed, call);
	if (inside_untimed && is_layer_of(untimed, call)) {
		join_outer_call(thread, cookie, untimed, UNTIMED_DEPTH);
		return SKIP_RETURN;
	}
	if (nesting->depth && is_layer_of(top, call)) {
		join_outer_call(thread, cookie, top, nesting->depth - 1);
		return SKIP_RETURN;
	}
	if (!inside_untimed)
		untimed->sp = 0;

	const volatile struct probe_spec *spec = spec_of(cookie);
	bool timed = (cookie.flags & RECORD_TIMED) && nesting->depth < MAX_OPEN_CALLS;
	thread->walk.count = 0;
	if (with_stacks || !timed) {
		/* After a tail call, the slot holds the trampoline already. */
		call->return_address = nesting->depth && top->sp == call->sp
					       ? top->return_address
					       : read_user_word(call->sp);
	}
	__u64 value_count = spec->value_count;
	if (with_stacks && call->category != SPEC_BOOKKEEPING && value_count <= MAX_VALUES)
		walk_frames(regs, call->return_address, nesting, &thread->walk,
			    &thread->entry.words[value_count]);

	if (!timed)
		cookie.flags &= ~RECORD_TIMED;
	call->recorded =
		send_call(thread, cookie, RECORD_ENTRY, nesting->depth, thread->walk.count);
	if (!call->recorded)
		count_loss(loss_counter(call->category, &losses.calls));
	if (timed) {
		*timed_call(nesting, nesting->depth) = *call;
		nesting->depth++;
		return ARM_RETURN;
	}
	if (call->recorded)
		send_payload(thread, cookie, spec->payload_kind, call, UNTIMED_DEPTH);
	if (!inside_untimed)
		*untimed = *call;
	return SKIP_RETURN;
}

static __always_inline void handle_return(struct pt_regs *regs)
{
	union probe_cookie cookie = { .bits = bpf_get_attach_cookie(regs) };
	struct thread *thread = bpf_task_storage_get(&threads, bpf_get_current_task_btf(), NULL, 0);
	if (!recording || !thread || thread->pid != cookie.pid)
		return;

	struct nesting *nesting = &thread->nesting;
	__u64 sp = entry_stack_pointer(regs);
	for (int i = 0; i < MAX_OPEN_CALLS && nesting->depth; i++) {
		if (timed_call(nesting, nesting->depth - 1)->sp >= sp)
			break;
		nesting->depth--;
	}
	/* No match is normal: a lower layer, or a call that began before the attach. */
	const struct open_call *call = timed_call(nesting, nesting->depth - 1);
	if (!nesting->depth || call->sp != sp || call->probe != cookie.probe)
		return;
	nesting->depth--;
	if (!call->recorded)
		return;

	const volatile struct probe_spec *spec = spec_of(cookie);
	send_payload(thread, cookie, spec->payload_kind, call, nesting->depth);

	struct return_record *record = &thread->exit;
	fill_header(&record->header, thread, cookie, RECORD_RETURN, nesting->depth);
	record->result = regs->ax;
	record->out = 0;
	if (!spec->out_size || !call->out_pointer ||
	    bpf_probe_read_user(&record->out, spec->out_size == 4 ? 4 : 8,
				(void *)call->out_pointer))
		record->header.missing = 1;
	if (bpf_ringbuf_output(&ring, record, sizeof(*record), BPF_RB_NO_WAKEUP))
		count_loss(loss_counter(call->category, &losses.details));
}

/* User space sets each program's attach type before it loads them. */

SEC("uprobe")
int on_session(struct pt_regs *regs)
{
	keep_stack_per_thread(regs, &no_session_programs);
	/* bpf_session_is_return() would say the same, but its signature differs between kernels. */
	if (bpf_get_func_ip(regs) == regs->ip)
		return handle_entry(regs);
	handle_return(regs);
	return 0;
}

SEC("uprobe")
int on_entry(struct pt_regs *regs)
{
	keep_stack_per_thread(regs, &no_programs);
	handle_entry(regs);
	return 0;
}

SEC("uprobe")
int on_return(struct pt_regs *regs)
{
	keep_stack_per_thread(regs, &no_programs);
	handle_return(regs);
	return 0;
}
