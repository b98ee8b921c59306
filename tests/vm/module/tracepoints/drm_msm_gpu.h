/* As in the msm driver. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM drm_msm_gpu

#if !defined(TEST_DRM_MSM_GPU_H) || defined(TRACE_HEADER_MULTI_READ)
#define TEST_DRM_MSM_GPU_H

#include <linux/tracepoint.h>

/* clang-format off */
TRACE_EVENT(msm_gpu_freq_change,
	TP_PROTO(u32 mhz),
	TP_ARGS(mhz),
	TP_STRUCT__entry(__field(u32, freq)),
	TP_fast_assign(__entry->freq = mhz;),
	TP_printk("new_freq=%u", __entry->freq));
/* clang-format on */

#endif

#include <trace/define_trace.h>
