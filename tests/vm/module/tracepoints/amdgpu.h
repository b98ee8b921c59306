/* As in amdgpu. The newer kernel gets the layout of Linux 6.17, so that tests meet both. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM amdgpu

#if !defined(TEST_AMDGPU_H) || defined(TRACE_HEADER_MULTI_READ)
#define TEST_AMDGPU_H

#include <linux/tracepoint.h>

#include "assign_string.h"

/* clang-format off */
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 12, 0)
TRACE_EVENT(amdgpu_cs_ioctl,
	TP_PROTO(u64 id, const char *timeline, u64 context, u64 seqno, const char *ring, u32 ibs),
	TP_ARGS(id, timeline, context, seqno, ring, ibs),
	TP_STRUCT__entry(
		__string(timeline, timeline)
		__field(u64, context)
		__field(u64, seqno)
		__field(struct dma_fence *, fence)
		__string(ring, ring)
		__field(u32, num_ibs)),
	TP_fast_assign(
		assign_string(timeline, timeline);
		__entry->context = context;
		__entry->seqno = seqno;
		__entry->fence = NULL;
		assign_string(ring, ring);
		__entry->num_ibs = ibs;),
	TP_printk("timeline=%s context=%llu seqno=%llu ring=%s num_ibs=%u", __get_str(timeline),
		__entry->context, __entry->seqno, __get_str(ring), __entry->num_ibs));
#else
TRACE_EVENT(amdgpu_cs_ioctl,
	TP_PROTO(u64 id, const char *timeline, u64 context, u64 seqno, const char *ring, u32 ibs),
	TP_ARGS(id, timeline, context, seqno, ring, ibs),
	TP_STRUCT__entry(
		__field(uint64_t, sched_job_id)
		__string(timeline, timeline)
		__field(unsigned int, context)
		__field(unsigned int, seqno)
		__field(struct dma_fence *, fence)
		__string(ring, ring)
		__field(u32, num_ibs)),
	TP_fast_assign(
		__entry->sched_job_id = id;
		assign_string(timeline, timeline);
		__entry->context = context;
		__entry->seqno = seqno;
		__entry->fence = NULL;
		assign_string(ring, ring);
		__entry->num_ibs = ibs;),
	TP_printk("sched_job_id=%llu timeline=%s context=%u seqno=%u ring=%s num_ibs=%u",
		__entry->sched_job_id, __get_str(timeline), __entry->context, __entry->seqno,
		__get_str(ring), __entry->num_ibs));
#endif
/* clang-format on */

#endif

#include <trace/define_trace.h>
