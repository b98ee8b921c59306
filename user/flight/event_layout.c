#include "flight/packed_events.h"

#define PLAIN(type) ((struct event_layout){ sizeof(struct type) })
#define AT(type, field) offsetof(struct type, field)
#define WITH_TEXTS(type, ...)                                                                      \
	((struct event_layout){                                                                    \
		sizeof(struct type), { __VA_ARGS__ }, ARRAY_SIZE(((size_t[]){ __VA_ARGS__ })) })

/* It has no default, so that the compiler points here when there is a new kind. */
struct event_layout event_layout_of(enum event_kind kind)
{
	switch (kind) {
	case EVENT_THREAD:
	case EVENT_THREAD_END:
	case EVENT_TRACK:
	case EVENT_BYTES_TRACK:
	case EVENT_PROCESS:
		return WITH_TEXTS(thread_info, AT(thread_info, name), AT(thread_info, process_name),
				  AT(thread_info, command_line));
	case EVENT_BYTES:
		return PLAIN(track_bytes);
	case EVENT_GAP_BEGIN:
	case EVENT_GAP_END:
		return WITH_TEXTS(gap, AT(gap, reason), AT(gap, library), AT(gap, paused));
	case EVENT_LOSSES:
		return PLAIN(losses);
	case EVENT_ESTIMATE:
		return PLAIN(estimate);
	case EVENT_DEVICE:
		return WITH_TEXTS(device_info, AT(device_info, name), AT(device_info, vendor),
				  AT(device_info, uuid), AT(device_info, pci_address));
	case EVENT_COUNTERS:
		return (struct event_layout){ AT(counter_values, items) };
	case EVENT_PROCESS_COUNTER:
		return WITH_TEXTS(process_counter, AT(process_counter, engine));
	case EVENT_FREQUENCY:
	case EVENT_MEMORY:
		return PLAIN(device_level);
	case EVENT_DEVICE_ERROR:
		return WITH_TEXTS(device_error, AT(device_error, message));
	case EVENT_WORK_PERIOD:
		return PLAIN(work_period);
	case EVENT_JOB_BEGIN:
	case EVENT_JOB_END:
		return WITH_TEXTS(job_span, AT(job_span, ring), AT(job_span, process_name),
				  AT(job_span, incomplete));
	case EVENT_KERNEL:
		return WITH_TEXTS(kernel_event, AT(kernel_event, name));
	case EVENT_DEVICE_WORK:
		return (struct event_layout){ AT(device_work, args) };
	case EVENT_OFF_CPU:
		return PLAIN(off_cpu);
	case EVENT_CPU_SAMPLE:
		return WITH_TEXTS(cpu_sample, AT(cpu_sample, event_name));
	case EVENT_THREAD_COST:
		return PLAIN(thread_cost);
	case EVENT_START:
		return WITH_TEXTS(recording_start, AT(recording_start, host));
	case EVENT_CALL_BEGIN:
	case EVENT_CALL_END:
	case EVENT_CALL_INSTANT:
	case EVENT_END:
	case EVENT_MAPPING:
	case EVENT_FOREIGN_FACTS:
	case EVENT_FOREIGN_TRACK:
	case EVENT_FOREIGN_BEGIN:
	case EVENT_FOREIGN_END:
	case EVENT_FOREIGN_INSTANT:
	case EVENT_FOREIGN_WORK:
	case EVENT_FOREIGN_COUNTER:
	case EVENT_PART_BEGIN:
	case EVENT_PART_END:
	case EVENT_WARNING:
		break;
	}
	return (struct event_layout){ 0 };
}
