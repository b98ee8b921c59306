/* As in the DRM scheduler from Linux 6.17 on. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM gpu_scheduler

#if !defined(TEST_GPU_SCHEDULER_H) || defined(TRACE_HEADER_MULTI_READ)
#define TEST_GPU_SCHEDULER_H

#include <linux/tracepoint.h>

#include "assign_string.h"

/* clang-format off */
DECLARE_EVENT_CLASS(test_job,
	TP_PROTO(const char *ring, u32 queued, int running, u64 context, u64 seqno, u64 client),
	TP_ARGS(ring, queued, running, context, seqno, client),
	TP_STRUCT__entry(
		__string(name, ring)
		__field(u32, job_count)
		__field(int, hw_job_count)
		__string(dev, "0000:03:00.0")
		__field(u64, fence_context)
		__field(u64, fence_seqno)
		__field(u64, client_id)),
	TP_fast_assign(
		assign_string(name, ring);
		__entry->job_count = queued;
		__entry->hw_job_count = running;
		assign_string(dev, "0000:03:00.0");
		__entry->fence_context = context;
		__entry->fence_seqno = seqno;
		__entry->client_id = client;),
	TP_printk("name=%s job_count=%u hw_job_count=%d dev=%s fence_context=%llu fence_seqno=%llu client_id=%llu",
		__get_str(name), __entry->job_count, __entry->hw_job_count, __get_str(dev),
		__entry->fence_context, __entry->fence_seqno, __entry->client_id));

DEFINE_EVENT(test_job, drm_sched_job_queue,
	TP_PROTO(const char *ring, u32 queued, int running, u64 context, u64 seqno, u64 client),
	TP_ARGS(ring, queued, running, context, seqno, client));

DEFINE_EVENT(test_job, drm_sched_job_run,
	TP_PROTO(const char *ring, u32 queued, int running, u64 context, u64 seqno, u64 client),
	TP_ARGS(ring, queued, running, context, seqno, client));

TRACE_EVENT(drm_sched_job_done,
	TP_PROTO(u64 context, u64 seqno),
	TP_ARGS(context, seqno),
	TP_STRUCT__entry(
		__field(u64, fence_context)
		__field(u64, fence_seqno)),
	TP_fast_assign(
		__entry->fence_context = context;
		__entry->fence_seqno = seqno;),
	TP_printk("fence_context=%llu fence_seqno=%llu", __entry->fence_context,
		__entry->fence_seqno));

DECLARE_EVENT_CLASS(test_dependency,
	TP_PROTO(u64 context, u64 seqno, u64 awaited_context, u64 awaited_seqno),
	TP_ARGS(context, seqno, awaited_context, awaited_seqno),
	TP_STRUCT__entry(
		__field(u64, fence_context)
		__field(u64, fence_seqno)
		__field(u64, ctx)
		__field(u64, seqno)),
	TP_fast_assign(
		__entry->fence_context = context;
		__entry->fence_seqno = seqno;
		__entry->ctx = awaited_context;
		__entry->seqno = awaited_seqno;),
	TP_printk("fence_context=%llu fence_seqno=%llu ctx=%llu seqno=%llu",
		__entry->fence_context, __entry->fence_seqno, __entry->ctx, __entry->seqno));

DEFINE_EVENT(test_dependency, drm_sched_job_add_dep,
	TP_PROTO(u64 context, u64 seqno, u64 awaited_context, u64 awaited_seqno),
	TP_ARGS(context, seqno, awaited_context, awaited_seqno));

DEFINE_EVENT(test_dependency, drm_sched_job_unschedulable,
	TP_PROTO(u64 context, u64 seqno, u64 awaited_context, u64 awaited_seqno),
	TP_ARGS(context, seqno, awaited_context, awaited_seqno));
/* clang-format on */

#endif

#include <trace/define_trace.h>
