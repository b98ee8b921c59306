/* What calls.bpf.h and user space agree on: probe descriptions going in, records coming out. */
#pragma once

#include "stacks.h"

enum {
	MAX_PROBES = 1 << 14,
	/* Probes from this id on are operators, which share the last spec. */
	FIRST_OPERATOR_PROBE = 2047,
	/*
	 * A call's words, in this order: argument registers, the return address, stack arguments,
	 * blocks of memory that arguments point to, and the stack.
	 */
	RETURN_ADDRESS_WORD = REGISTER_WORDS,
	ARGUMENT_WORDS = 16,
	MAX_BLOCKS = 2,
	MAX_BLOCK_WORDS = 24,
	MAX_VALUE_WORDS = ARGUMENT_WORDS + MAX_BLOCKS * MAX_BLOCK_WORDS,
	/* Timed calls that one thread can be inside at once. Deeper ones become instants. */
	MAX_OPEN_CALLS = 8,
	/* Stands for a depth in records about a call that has no return probe. */
	UNTIMED_DEPTH = MAX_OPEN_CALLS,
	SHORT_PAYLOAD_BYTES = 256,
	MAX_PAYLOAD_BYTES = 16384,
	THREAD_NAME_BYTES = 16,
	PARKING_PLACES = 1024,
	CALLS_PER_PACE = 128,
	PROBE_GROUPS = 16,
	THINNING_SLOTS = 1024,
};

struct block_spec {
	__u16 offset;
	__u8 pointer_word;
	__u8 word_count; /* 0 for no block. */
	__u8 first_word; /* Where it goes. */
	__u8 padding[3];
};

enum payload_kind {
	PAYLOAD_NONE,
	PAYLOAD_STRING,
	PAYLOAD_HANDLES,
};

/* The categories that the programs treat specially. */
enum {
	SPEC_LAUNCH = 0,
	/* It is no layer of another call, and none is a layer of it. */
	SPEC_APART = 0xff,
};

enum spec_flag {
	SPEC_SILENT = 1 << 0, /* It is no call of the trace, and takes no stack. */
	/* Later calls would be misread without it, so it may use the ring's reserve. */
	SPEC_MUST_ARRIVE = 1 << 1,
	SPEC_SENDS_RETURN = 1 << 2, /* Its return is never parked. */
	SPEC_NAMING = 1 << 3,	    /* It makes, names or frees kernel handles. */
	SPEC_HAS_HANDLE = 1 << 4,   /* A launch, whose layer_word is its kernel. */
};

struct probe_spec {
	__u8 category;
	__u8 layer;	  /* A driver's is higher than that of the runtime above it. */
	__u8 stack_words; /* To read from the stack pointer on, so with the return address. */
	__u8 value_words; /* All but the stack. */
	__u8 layer_word;  /* The one argument that a lower layer passes up. */
	__u8 out_word;	  /* `out_size` bytes are read through this argument at return. */
	__u8 out_size;
	__u8 payload_kind;
	__u8 payload_word;
	__u8 payload_count_word;
	__u8 flags;
	__u8 group; /* See user/runtimes/probe_group.h. */
	__u8 padding[4];
	struct block_spec blocks[MAX_BLOCKS];
};
_Static_assert(sizeof(struct probe_spec) == 32, "probe_spec has no hidden padding");

enum record_flag {
	RECORD_TIMED = 1 << 0,	 /* The site has a return probe. */
	RECORD_STEPPED = 1 << 1, /* The kernel single-steps the probed instruction. */
	RECORD_CUT = 1 << 2,	 /* The payload is longer than what was sent. */
	RECORD_HAS_OUT = 1 << 3,
};

/*
 * The attach cookie. A process starts a new generation at each exec: its old links may take a while
 * to go, and must not count calls beside the new ones.
 */
#define COOKIE(probe, flags, file_offset, generation, pid)                                         \
	((__u64)(probe) | (__u64)(flags) << 14 | (__u64)((file_offset)&0xfff) << 16 |              \
	 (__u64)((generation)&0x3fff) << 28 | (__u64)(pid) << 42)
#define COOKIE_PROBE(cookie) ((cookie) & (MAX_PROBES - 1))
#define COOKIE_FLAGS(cookie) ((cookie) >> 14 & (RECORD_TIMED | RECORD_STEPPED))
#define COOKIE_PAGE_OFFSET(cookie) ((cookie) >> 16 & 0xfff)
#define COOKIE_PID(cookie) ((cookie) >> 42)
/* The pid and the generation. */
#define COOKIE_OWNER(cookie) ((cookie) >> 28)
#define OWNER_IS_OLDER(owner, other) (((owner) - (other)) & 0x2000)

enum record_type {
	RECORD_ENTRY,	    /* entry_record */
	RECORD_RETURN,	    /* return_record */
	RECORD_LAYER,	    /* return_record: only its `lower`, for the latest untimed call */
	RECORD_PAYLOAD,	    /* payload_record, for the call that is open at `depth` */
	RECORD_THREAD_NAME, /* thread_record */
	/* These come before the entry whose stack needs them. */
	RECORD_STACK_BLOCK,   /* stack_block_record */
	RECORD_PYTHON_CHUNK,  /* A header, a python_chunk and its bytes. */
	RECORD_TRACEPOINT,    /* tracepoint_record */
	RECORD_HANDLE_MEMORY, /* See handles.bpf.h. */
	RECORD_PACE,	      /* pace_record */
	/* These are in host.h. */
	RECORD_ABSENCE_STACK, /* host_stack_record */
	RECORD_ABSENCE,	      /* absence_record */
	RECORD_CPU_SAMPLE,    /* host_stack_record */
};

struct record_header {
	__u64 time_ns;
	__u32 pid, tid; /* As gpuobs's own PID namespace numbers them. */
	__u16 probe;
	__u8 type;
	__u8 flags;
	__u8 depth;
	/* In an entry: how many words of the stack, and of each block, could be read. */
	__u8 stack_words;
	__u8 block_words[MAX_BLOCKS];
};
_Static_assert(sizeof(struct record_header) == 24, "record_header has no hidden padding");

/* The last call that carried the same operation further down. */
struct lower_layer {
	__u64 value; /* Its layer_word. */
	__u16 probe;
	__u16 flags;
	__u32 count; /* Of all such calls; 0 if there was none. */
};

/* The return of an outermost call, which has no record of its own. See user/capture/parking.h. */
struct parked_return {
	__u64 start_ns; /* Says which call it belongs to. */
	__u64 end_ns;
	__u64 result;
	struct lower_layer lower;
};

/* A cache line each, because threads on different CPUs write them. */
struct parking_place {
	struct parked_return parked;
	/*
	 * Written by user space. The time of its RECORD_THREAD_NAME tells a thread from an earlier
	 * one.
	 */
	__u64 tid, introduced_ns;
	/* Unless STORES_KEEP_ORDER. BPF has no barrier that all supported kernels can compile. */
	__u64 check;
} __attribute__((aligned(64)));

static inline __u64 parked_check(const struct parked_return *parked)
{
	const struct lower_layer *lower = &parked->lower;
	__u64 hash = hash_mix(hash_mix(0, parked->start_ns), parked->end_ns);
	hash = hash_mix(hash_mix(hash, parked->result), lower->value);
	return hash_mix(hash, (__u64)lower->count << 32 | (__u64)lower->flags << 16 | lower->probe);
}

/* It may end after the words in use. */
struct entry_record {
	struct record_header header;
	/* When this grows, a handle may have been given a name that user space never saw. */
	__u32 bookkeeping_lost;
	__u16 others_lost; /* The low bits of the count of lost calls and details. */
	__u16 word_count;
	struct parked_return previous; /* The thread's latest, which may have come before. */
	__u64 words[MAX_VALUE_WORDS + MAX_STACK_WORDS];
};

struct return_record {
	struct record_header header;
	__u64 result;
	__u64 out;
	struct lower_layer lower;
};

struct payload_record {
	struct record_header header;
	__u64 size;
	char bytes[];
};

struct thread_record {
	struct record_header header;
	__u64 innermost_tid;
	char name[THREAD_NAME_BYTES];
};

/* How long a fixed piece of work took the thread. Its probes are slower or faster in step. */
struct pace_record {
	struct record_header header;
	__u64 took_ns;
};

struct stack_block_record {
	struct record_header header;
	__u64 address;
	__u64 words[STACK_BLOCK_WORDS];
};

struct ring_losses {
	__u64 calls;
	__u64 details; /* Returns and lower layers of calls that were recorded. */
	__u64 bookkeeping;
	/* These two have no part in the interval: no call is missing. */
	__u64 kernel_events, host_events;
	__u64 first_ns; /* User space sets this back to 0 when it has noted the interval. */
	__u64 last_ns;
};
