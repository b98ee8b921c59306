/* What tracepoints.bpf.h and user space agree on. */
#pragma once

#include "calls.h"

enum {
	MAX_TRACEPOINT_BYTES = 2048,
	/* Each slot counts the targets whose pids leave that remainder. */
	TARGET_SLOTS = 1 << 14,
};

/* The attach cookie. The programs know no layout but this. */
union tracepoint_cookie {
	struct {
		__u16 index;
		__u16 fixed_bytes;
		/* Of the last field with data past the fixed part, which ends the event; or 0. */
		__u16 last_locator;
		__u8 is_relative;
		__u8 is_for_targets;
	};
	__u64 word;
};

/* The event's bytes come first, filled up to a word, and then the stack. */
struct tracepoint_record {
	struct record_header header; /* `probe` is the cookie's index. */
	__u32 cpu;
	__u16 event_bytes, stack_words;
	char thread_name[THREAD_NAME_BYTES], process_name[THREAD_NAME_BYTES];
	__u64 words[MAX_TRACEPOINT_BYTES / 8 + MAX_STACK_WORDS];
};
