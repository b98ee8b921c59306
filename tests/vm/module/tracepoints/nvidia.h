/* As in NVIDIA's kernel module. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM nvidia

#if !defined(TEST_NVIDIA_H) || defined(TRACE_HEADER_MULTI_READ)
#define TEST_NVIDIA_H

#include <linux/tracepoint.h>

#include "assign_string.h"

/* clang-format off */
TRACE_EVENT(nvidia_dev_xid,
	TP_PROTO(const char *dev, u32 error_code, const char *msg),
	TP_ARGS(dev, error_code, msg),
	TP_STRUCT__entry(
		__string(dev, dev)
		__field(u32, error_code)
		__string(msg, msg)),
	TP_fast_assign(
		assign_string(dev, dev);
		__entry->error_code = error_code;
		assign_string(msg, msg);),
	TP_printk("dev=%s error_code=%u msg=%s", __get_str(dev), __entry->error_code,
		__get_str(msg)));
/* clang-format on */

#endif

#include <trace/define_trace.h>
