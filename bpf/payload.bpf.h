/* Copies a name, or an array of handles, from the target. */
#pragma once

#include "nesting.bpf.h"
#include "ring.bpf.h"

/* A payload_record that fits a thread's scratch memory. */
struct short_payload {
	struct record_header header;
	__u64 size;
	char bytes[SHORT_PAYLOAD_BYTES];
};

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
		size = AT_MOST((__u64)(__u32)call->payload_count * 8, MAX_PAYLOAD_BYTES);
		if (bpf_probe_read_user(record->bytes, size, source))
			size = 0;
	}
	record->size = size > 0 ? size : 0;
	if (size == MAX_PAYLOAD_BYTES)
		record->header.flags |= RECORD_CUT;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return true;
}

/* `scratch` has its header filled in. A size of 0 says that the memory could not be read. */
static __always_inline void send_payload(struct short_payload *scratch, __u8 kind,
					 const struct open_call *call)
{
	if (!call->payload_pointer)
		return;
	long size = SHORT_PAYLOAD_BYTES;
	const void *source = (void *)call->payload_pointer;
	__u64 handle_bytes = (__u64)(__u32)call->payload_count * 8;
	if (kind == PAYLOAD_STRING)
		size = bpf_probe_read_user_str(scratch->bytes, SHORT_PAYLOAD_BYTES, source);
	else if (handle_bytes < SHORT_PAYLOAD_BYTES)
		size = bpf_probe_read_user(scratch->bytes,
					   AT_MOST(handle_bytes, SHORT_PAYLOAD_BYTES), source)
			       ? 0
			       : (long)handle_bytes;
	scratch->size = size > 0 ? size : 0;
	bool sent = size < SHORT_PAYLOAD_BYTES ? ring_send(scratch, sizeof(*scratch))
					       : send_long_payload(&scratch->header, kind, call);
	if (!sent)
		count_loss(&losses.bookkeeping);
}
