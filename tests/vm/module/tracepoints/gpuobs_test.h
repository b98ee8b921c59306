/* An event with each kind of field. Its includer defines struct all_fields. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM gpuobs_test

#if !defined(TEST_GPUOBS_TEST_H) || defined(TRACE_HEADER_MULTI_READ)
#define TEST_GPUOBS_TEST_H

#include <linux/tracepoint.h>

#include "assign_string.h"

/* clang-format off */
TRACE_EVENT(all_fields,
	TP_PROTO(const struct all_fields *fields),
	TP_ARGS(fields),
	TP_STRUCT__entry(
		__field(u8, a_u8)
		__field(s8, a_s8)
		__field(s16, a_s16)
		__field(u32, a_u32)
		__field(s64, a_s64)
		__field(u64, a_u64)
		__field(void *, pointer)
		__array(char, tag, 16)
		__array(u32, triple, 3)
		__string(first, fields->first)
		__string(second, fields->second)
		__dynamic_array(u16, list, fields->list_length)),
	TP_fast_assign(
		__entry->a_u8 = fields->a_u8;
		__entry->a_s8 = fields->a_s8;
		__entry->a_s16 = fields->a_s16;
		__entry->a_u32 = fields->a_u32;
		__entry->a_s64 = fields->a_s64;
		__entry->a_u64 = fields->a_u64;
		__entry->pointer = fields->pointer;
		/* A tag of 16 characters has no terminator. */
		memcpy_and_pad(__entry->tag, 16, fields->tag, strlen(fields->tag), 0);
		for (int i = 0; i < 3; i++)
			__entry->triple[i] = fields->a_u32 + i;
		assign_string(first, fields->first);
		assign_string(second, fields->second);
		for (int i = 0; i < fields->list_length; i++)
			((u16 *)__get_dynamic_array(list))[i] = 1000 + i;),
	TP_printk("a_u8=%u a_s8=%d a_s16=%d a_u32=%u a_s64=%lld a_u64=%llu pointer=%lx tag=%.16s triple=%s first=%s second=%s list=%s",
		__entry->a_u8, __entry->a_s8, __entry->a_s16, __entry->a_u32, __entry->a_s64,
		__entry->a_u64, (unsigned long)__entry->pointer, __entry->tag,
		__print_array(__entry->triple, 3, 4), __get_str(first), __get_str(second),
		__print_array(__get_dynamic_array(list), __get_dynamic_array_len(list) / 2, 2)));
/* clang-format on */

#endif

#include <trace/define_trace.h>
