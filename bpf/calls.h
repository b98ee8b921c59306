/* What calls.bpf.c and user space agree on: probe descriptions going in, records coming out. */
#pragma once

#ifdef __bpf__
#include <vmlinux.h>
#else
#include <linux/types.h>
#endif

enum {
	MAX_PROBES = 1024,
	MAX_VALUES = 12,
	REGISTER_SLOTS = 6,
	STACK_SLOTS = 10,
	ARGUMENT_SLOTS = REGISTER_SLOTS + STACK_SLOTS,
	MAX_FRAMES = 127,
	/* Timed calls that one thread can be inside at once. Deeper ones become instants. */
	MAX_OPEN_CALLS = 8,
	/* Stands for a depth in records of calls that have no return probe. */
	UNTIMED_DEPTH = MAX_OPEN_CALLS,
	SHORT_PAYLOAD_BYTES = 256,
	MAX_PAYLOAD_BYTES = 16384,
	THREAD_NAME_BYTES = 16,
};

/* One value to record at entry: an argument, or `size` bytes at `offset` from where it points. */
struct fetch {
	__u8 slot;
	__u8 size;
	__u16 offset;
};

enum payload_kind {
	PAYLOAD_NONE,
	PAYLOAD_STRING,
	PAYLOAD_HANDLES,
};

/* The categories that the programs treat specially. */
enum {
	SPEC_LAUNCH = 0,
	/* Probes that learn kernel names. They make no slice and take no stack. */
	SPEC_BOOKKEEPING = 0xff,
};

struct probe_spec {
	__u8 category;
	__u8 layer; /* A driver's is higher than that of the runtime above it. */
	__u8 stack_slots;
	__u8 value_count;
	__u8 out_slot; /* `out_size` bytes are read through this argument at return. */
	__u8 out_size;
	__u8 payload_kind;
	__u8 payload_slot;
	__u8 payload_count_slot;
	__u8 padding[7];
	struct fetch fetches[MAX_VALUES];
};
_Static_assert(sizeof(struct probe_spec) == 64, "probe_spec has no hidden padding");

enum record_flag {
	RECORD_TIMED = 1 << 0,	 /* The site has a return probe. */
	RECORD_STEPPED = 1 << 1, /* The kernel single-steps the probed instruction. */
	RECORD_CUT = 1 << 2,	 /* The payload is longer than what was sent. */
};

/* The attach cookie. */
union probe_cookie {
	__u64 bits;
	struct {
		__u16 probe;
		__u16 flags; /* RECORD_TIMED and RECORD_STEPPED. */
		__u32 pid;
	};
};

enum record_type {
	RECORD_ENTRY,	    /* entry_record */
	RECORD_LAYER,	    /* entry_record: a lower layer of the call that is open at `depth` */
	RECORD_RETURN,	    /* return_record */
	RECORD_PAYLOAD,	    /* payload_record, for the call that is open at `depth` */
	RECORD_THREAD_NAME, /* payload_record */
};

struct record_header {
	__u64 time_ns;
	__u32 pid, tid; /* As gpuobs's own PID namespace numbers them. */
	__u16 probe;
	__u16 missing; /* A bit for each value that could not be read. */
	__u8 type;
	__u8 flags;
	__u8 depth;
	__u8 padding;
};
_Static_assert(sizeof(struct record_header) == 24, "record_header has no hidden padding");

/* Only the words in use are sent: the probe's values, then return addresses, innermost first. */
struct entry_record {
	struct record_header header;
	/* When this changes, a handle may have been given a name that user space never saw. */
	__u64 bookkeeping_lost;
	__u64 words[MAX_VALUES + MAX_FRAMES];
};

struct return_record {
	struct record_header header;
	__u64 result;
	__u64 out;
};

struct payload_record {
	struct record_header header;
	__u64 size;
	char bytes[];
};

struct ring_losses {
	__u64 calls;
	__u64 details; /* Returns and lower layers of calls that were recorded. */
	__u64 bookkeeping;
	__u64 first_ns; /* User space sets this back to 0 when it has noted the interval. */
	__u64 last_ns;
};
