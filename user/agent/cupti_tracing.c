#include "agent/cupti_tracing.h"

#include <stdlib.h>

#include "agent/cupti_calls.h"

#define BUFFER_FILL_NS 50000000

enum {
	BUFFER_BYTES = 256 << 10,
	MAX_BUFFERS = 256,
	MAX_SHORT_BUFFERS = MAX_BUFFERS / 4,
	MAX_BUFFER_RECORDS = 4096,
	MAX_CALLBACK_ID = 2048,
};

static const uint32_t activities[] = { PTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
				       PTI_ACTIVITY_KIND_MEMCPY, PTI_ACTIVITY_KIND_MEMSET,
				       PTI_ACTIVITY_KIND_MEMCPY2 };
enum { ACTIVITY_COUNT = sizeof(activities) / sizeof(*activities) };

static void *subscriber;
static uint8_t call_kinds[PTI_CB_DOMAIN_RUNTIME_API + 1][MAX_CALLBACK_ID];
static uint8_t *_Atomic lent_buffers[MAX_BUFFERS];
static _Atomic int lent_count;
static _Atomic uint64_t wall_offset_ns;
static _Atomic bool is_tracing;
static _Thread_local bool has_read_clock;

/*
 * CUPTI follows the GPU's clock against this one. It cannot be unregistered, so it is CUPTI's own
 * wall clock for whoever comes later. While the agent traces, it ignores steps of that.
 */
static uint64_t read_cupti_clock(void)
{
	has_read_clock = true;
	return is_tracing ? read_clock_ns(CLOCK_BOOTTIME) + wall_offset_ns
			  : read_clock_ns(CLOCK_REALTIME);
}

/*
 * Each registration after the first has been seen to spoil the times of one more kernel in every
 * later session. But torch.profiler leaves a clock of its own behind.
 */
static uint32_t register_clock_if_needed(void)
{
	uint64_t time_ns;
	has_read_clock = false;
	cupti.GetTimestamp(&time_ns);
	return has_read_clock ? 0 : cupti.ActivityRegisterTimestampCallback(read_cupti_clock);
}

static void on_call(void *context, uint32_t domain, uint32_t id, const void *data)
{
	(void)context;
	const struct cupti_call *call = data;
	if (domain > PTI_CB_DOMAIN_RUNTIME_API || id >= MAX_CALLBACK_ID)
		return;
	if (call->site != PTI_API_ENTER) {
		struct agent_failed failed = { .id = call->correlation };
		if (call->result && *call->result && channel_time_if_awake(AGENT_CUDA))
			channel_send(AGENT_RECORD_FAILED, &failed.record, sizeof(failed), NULL, 0);
		return;
	}
	struct agent_submit submit = {
		.time_ns = channel_time_if_awake(AGENT_CUDA),
		.work = { call->correlation, .hook = AGENT_CUDA, .kind = call_kinds[domain][id] },
	};
	if (!submit.time_ns)
		return;
	/* The runtime's launch passes to the driver's, so only one of them has to be trusted. */
	if (submit.work.kind == AGENT_WORK_KERNEL && domain == PTI_CB_DOMAIN_DRIVER_API)
		submit.work.name = channel_name(call->symbol);
	channel_send(AGENT_RECORD_SUBMIT, &submit.record, sizeof(submit), NULL, 0);
}

static struct agent_ran describe_kernel(const struct cupti_kernel *kernel)
{
	struct agent_ran ran = {
		.start_ns = kernel->start_ns,
		.end_ns = kernel->end_ns,
		.work = { kernel->correlation, channel_name(kernel->name), kernel->device,
			  kernel->stream, .kind = AGENT_WORK_KERNEL,
			  .is_in_graph = kernel->graph != 0 },
	};
	for (int i = 0; i < 3; i++) {
		ran.work.grid[i] = kernel->grid[i];
		ran.work.block[i] = kernel->block[i];
	}
	return ran;
}

static struct agent_ran describe_copy(const struct cupti_copy *copy)
{
	static const uint8_t directions[UINT8_MAX + 1] = {
		[PTI_ACTIVITY_MEMCPY_KIND_HTOD] = AGENT_HOST_TO_DEVICE,
		[PTI_ACTIVITY_MEMCPY_KIND_HTOA] = AGENT_HOST_TO_DEVICE,
		[PTI_ACTIVITY_MEMCPY_KIND_DTOH] = AGENT_DEVICE_TO_HOST,
		[PTI_ACTIVITY_MEMCPY_KIND_ATOH] = AGENT_DEVICE_TO_HOST,
		[PTI_ACTIVITY_MEMCPY_KIND_ATOA] = AGENT_DEVICE_TO_DEVICE,
		[PTI_ACTIVITY_MEMCPY_KIND_ATOD] = AGENT_DEVICE_TO_DEVICE,
		[PTI_ACTIVITY_MEMCPY_KIND_DTOA] = AGENT_DEVICE_TO_DEVICE,
		[PTI_ACTIVITY_MEMCPY_KIND_DTOD] = AGENT_DEVICE_TO_DEVICE,
		[PTI_ACTIVITY_MEMCPY_KIND_HTOH] = AGENT_HOST_TO_HOST,
		[PTI_ACTIVITY_MEMCPY_KIND_PTOP] = AGENT_PEER,
	};
	bool is_peer = copy->kind == PTI_ACTIVITY_KIND_MEMCPY2;
	bool is_fill = copy->kind == PTI_ACTIVITY_KIND_MEMSET;
	return (struct agent_ran){
		.start_ns = copy->start_ns,
		.end_ns = copy->end_ns,
		.work = { is_peer ? copy->peer.correlation : copy->local.correlation, 0,
			  copy->device, copy->stream, copy->bytes,
			  .kind = is_fill ? AGENT_WORK_FILL : AGENT_WORK_COPY,
			  .direction = is_fill ? AGENT_NO_DIRECTION : directions[copy->direction],
			  .is_in_graph = (is_peer ? copy->peer.graph : copy->local.graph) != 0 },
	};
}

static void send_activity(const uint32_t *kind)
{
	struct agent_ran ran;
	if (*kind == PTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
		ran = describe_kernel((const void *)kind);
	else if (*kind == PTI_ACTIVITY_KIND_MEMCPY || *kind == PTI_ACTIVITY_KIND_MEMSET ||
		 *kind == PTI_ACTIVITY_KIND_MEMCPY2)
		ran = describe_copy((const void *)kind);
	else
		return;
	/* Work that had not ended at a forced flush has no times. */
	bool has_times = ran.start_ns && ran.end_ns;
	ran.start_ns = has_times ? ran.start_ns - wall_offset_ns : 0;
	ran.end_ns = has_times ? ran.end_ns - wall_offset_ns : 0;
	ran.work.hook = AGENT_CUDA;
	channel_send(AGENT_RECORD_RAN, &ran.record, sizeof(ran), NULL, 0);
}

static bool swap_buffer(uint8_t *old, uint8_t *new)
{
	for (size_t i = 0; i < MAX_BUFFERS; i++) {
		if (atomic_compare_exchange_strong(&lent_buffers[i], &(uint8_t *){ old }, new)) {
			lent_count += new ? 1 : -1;
			return true;
		}
	}
	return false;
}

/*
 * CUPTI holds a buffer back until all of its work has ended, which on a busy device is only once it
 * is full. So a buffer gets as many records as its thread makes in a moment.
 */
static size_t choose_record_count(void)
{
	static _Thread_local uint64_t lent_ns, count;
	uint64_t elapsed_ns = read_clock_ns(CLOCK_BOOTTIME) - lent_ns;
	lent_ns += elapsed_ns;
	count = elapsed_ns < BUFFER_FILL_NS / 2 ? 2 * count : count * BUFFER_FILL_NS / elapsed_ns;
	count = count < 1 ? 1 : count > MAX_BUFFER_RECORDS ? MAX_BUFFER_RECORDS : count;
	/* Behind a long kernel, they would run out. */
	return lent_count > MAX_SHORT_BUFFERS ? MAX_BUFFER_RECORDS : count;
}

/* Without a buffer, CUPTI drops records and counts them. */
static void lend_buffer(uint8_t **buffer_out, size_t *size_out, size_t *records_out)
{
	uint8_t *buffer = malloc(BUFFER_BYTES);
	if (buffer && !swap_buffer(NULL, buffer)) {
		free(buffer);
		buffer = NULL;
	}
	*buffer_out = buffer;
	*size_out = buffer ? BUFFER_BYTES : 0;
	*records_out = choose_record_count();
}

static void take_buffer(void *context, uint32_t stream, uint8_t *buffer, size_t size,
			size_t used_size)
{
	(void)size;
	const uint32_t *record = NULL;
	while (is_tracing && used_size && !cupti.ActivityGetNextRecord(buffer, used_size, &record))
		send_activity(record);
	size_t dropped = 0;
	if (is_tracing && !cupti.ActivityGetNumDroppedRecords(context, stream, &dropped))
		channel->lost += dropped;
	/* It may be one that an earlier profiler had lent. */
	if (buffer && swap_buffer(buffer, NULL))
		free(buffer);
}

static uint32_t enable_callbacks(void)
{
	uint32_t result = 0;
	for (uint32_t domain = PTI_CB_DOMAIN_DRIVER_API; domain <= PTI_CB_DOMAIN_RUNTIME_API;
	     domain++) {
		for (uint32_t id = 1; !result && id < MAX_CALLBACK_ID; id++) {
			const char *name = NULL;
			if (!cupti.GetCallbackName(domain, id, &name) && name &&
			    (call_kinds[domain][id] = cupti_kind_of_call(name)) !=
				    CUPTI_CALL_IS_NOT_WORK)
				result = cupti.EnableCallback(true, subscriber, domain, id);
		}
	}
	return result;
}

struct cuda_outcome cupti_tracing_start(void)
{
	uint32_t result = cupti.Subscribe(&subscriber, on_call, NULL);
	if (result)
		return (struct cuda_outcome){ result == PTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED
						      ? AGENT_CUDA_HELD
						      : AGENT_CUDA_FAILED,
					      result };
	wall_offset_ns = read_clock_ns(CLOCK_REALTIME) - read_clock_ns(CLOCK_BOOTTIME);
	is_tracing = true;
	result = register_clock_if_needed();
	if (!result)
		result = cupti.ActivityRegisterCallbacks(lend_buffer, take_buffer);
	for (size_t i = 0; !result && i < ACTIVITY_COUNT; i++)
		result = cupti.ActivityEnable(activities[i]);
	/* Last, so that each call which is reported also gets its record. */
	if (!result)
		result = enable_callbacks();
	if (result)
		cupti_tracing_stop();
	return (struct cuda_outcome){ result ? AGENT_CUDA_FAILED : AGENT_CUDA_TRACING, result };
}

void cupti_tracing_flush(bool is_last)
{
	cuda_libraries_introduce_devices();
	cupti.ActivityFlushAll(is_last ? PTI_ACTIVITY_FLAG_FLUSH_FORCED : 0);
}

void cupti_tracing_stop(void)
{
	for (size_t i = 0; i < ACTIVITY_COUNT; i++)
		cupti.ActivityDisable(activities[i]);
	cupti.ActivityFlushAll(PTI_ACTIVITY_FLAG_FLUSH_FORCED);
	cupti.Unsubscribe(subscriber);
	is_tracing = false;
}
