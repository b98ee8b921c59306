/*
 * The activity API of the stand-in CUPTI. A record takes its place in a buffer when the work is
 * submitted, and is complete when that has ended. A thread delivers the buffers that are full.
 */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cupti_standin.h"

enum { WORKER_PERIOD_US = 5000, CLOCK_ERROR_NS = 2000 };

union record {
	CUpti_Activity any;
	kernel_record kernel;
	CUpti_ActivityMemcpy6 copy;
	CUpti_ActivityMemcpyPtoP4 peer;
	CUpti_ActivityMemset4 fill;
};

/* Until it is delivered, its times are the device's. */
struct buffer {
	uint8_t *bytes;
	size_t size, used, records, max_records;
	uint64_t complete_ns;
	struct buffer *next;
};

enum flush { FLUSH_FULL, FLUSH_COMPLETE, FLUSH_ALL };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER, delivering = PTHREAD_MUTEX_INITIALIZER;
static struct buffer *oldest, **end = &oldest, *current;
static size_t dropped_count, to_drop;
static _Atomic uint64_t enabled_kinds;
static _Atomic CUpti_BuffersCallbackRequestFunc request_buffer;
static _Atomic CUpti_BuffersCallbackCompleteFunc complete_buffer;
static _Atomic CUpti_TimestampCallbackFunc registered_clock;
static _Atomic int clock_registrations, held_buffers;

void standin_activity_state(struct standin_cupti_state *state)
{
	state->activities = __builtin_popcountll(enabled_kinds);
	state->buffers = held_buffers;
	state->clock_registrations = clock_registrations;
}

void standin_cupti_drop(size_t count)
{
	to_drop = count;
}

static size_t size_of(CUpti_ActivityKind kind)
{
	return kind == CUPTI_ACTIVITY_KIND_MEMCPY    ? sizeof(CUpti_ActivityMemcpy6)
	       : kind == CUPTI_ACTIVITY_KIND_MEMCPY2 ? sizeof(CUpti_ActivityMemcpyPtoP4)
	       : kind == CUPTI_ACTIVITY_KIND_MEMSET  ? sizeof(CUpti_ActivityMemset4)
						     : sizeof(kernel_record);
}

#define FILL_COMMON(record, work)                                                                  \
	((record).kind = (work)->kind, (record).start = (work)->start_ns,                          \
	 (record).end = (work)->end_ns, (record).deviceId = (work)->device,                        \
	 (record).streamId = (work)->stream, (record).correlationId = (work)->correlation,         \
	 (record).graphId = (work)->graph)

static void describe(const struct standin_work *work, union record *record)
{
	/* So that a field from the wrong place cannot pass for a zero. */
	memset(record, 0x5a, size_of(work->kind));
	if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY) {
		FILL_COMMON(record->copy, work);
		record->copy.copyKind = work->direction;
		record->copy.bytes = work->bytes;
		record->copy.runtimeCorrelationId = work->runtime_correlation;
	} else if (work->kind == CUPTI_ACTIVITY_KIND_MEMCPY2) {
		FILL_COMMON(record->peer, work);
		record->peer.copyKind = work->direction;
		record->peer.bytes = work->bytes;
	} else if (work->kind == CUPTI_ACTIVITY_KIND_MEMSET) {
		FILL_COMMON(record->fill, work);
		record->fill.bytes = work->bytes;
	} else {
		FILL_COMMON(record->kernel, work);
		record->kernel.name = work->name;
		record->kernel.gridX = work->grid[0];
		record->kernel.gridY = work->grid[1];
		record->kernel.gridZ = work->grid[2];
		record->kernel.blockX = work->block[0];
		record->kernel.blockY = work->block[1];
		record->kernel.blockZ = work->block[2];
	}
}

static bool make_room(size_t size)
{
	if (current && current->size - current->used >= size)
		return true;
	struct buffer fresh = { 0 };
	current = NULL;
	if (request_buffer)
		request_buffer(&fresh.bytes, &fresh.size, &fresh.max_records);
	if (!fresh.bytes)
		return false;
	if ((uintptr_t)fresh.bytes % ACTIVITY_RECORD_ALIGNMENT)
		abort();
	*end = current = memcpy(malloc(sizeof(fresh)), &fresh, sizeof(fresh));
	end = &current->next;
	held_buffers++;
	return fresh.size >= size;
}

void standin_record_work(const struct standin_work *work)
{
	if (!(enabled_kinds >> work->kind & 1))
		return;
	pthread_mutex_lock(&lock);
	if (!make_room(size_of(work->kind)) || to_drop) {
		to_drop -= to_drop != 0;
		dropped_count++;
	} else {
		describe(work, (union record *)(current->bytes + current->used));
		current->used += size_of(work->kind);
		if (current->complete_ns < work->end_ns)
			current->complete_ns = work->end_ns;
		if (++current->records == current->max_records)
			current = NULL;
	}
	pthread_mutex_unlock(&lock);
}

CUptiResult cuptiGetTimestamp(uint64_t *timestamp)
{
	standin_join_driver();
	CUpti_TimestampCallbackFunc clock = registered_clock;
	*timestamp = clock ? clock() : standin_clock_ns(CLOCK_REALTIME);
	return CUPTI_SUCCESS;
}

static uint64_t host_minus_device_ns(void)
{
	for (uint64_t error_ns = CLOCK_ERROR_NS;; error_ns += CLOCK_ERROR_NS) {
		uint64_t before_ns = standin_device_ns(), host_ns;
		cuptiGetTimestamp(&host_ns);
		if (standin_device_ns() - before_ns < error_ns)
			return host_ns - before_ns;
	}
}

#define CONVERT_TIMES(record, now_ns, offset_ns)                                                   \
	((record).start = (record).end <= (now_ns) ? (record).start + (offset_ns) : 0,             \
	 (record).end = (record).end <= (now_ns) ? (record).end + (offset_ns) : 0)

static void deliver(struct buffer *buffer, uint64_t now_ns)
{
	uint64_t offset_ns = host_minus_device_ns();
	for (size_t at = 0; at < buffer->used;) {
		union record *record = (union record *)(buffer->bytes + at);
		/* All kinds of transfer have their times in one place. */
		if (record->any.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
			CONVERT_TIMES(record->kernel, now_ns, offset_ns);
		else
			CONVERT_TIMES(record->copy, now_ns, offset_ns);
		at += size_of(record->any.kind);
	}
	complete_buffer(NULL, 0, buffer->bytes, buffer->size, buffer->used);
	held_buffers--;
	free(buffer);
}

static struct buffer *take_buffer(enum flush flush, uint64_t now_ns)
{
	pthread_mutex_lock(&lock);
	struct buffer **link = &oldest;
	while (*link && flush != FLUSH_ALL &&
	       ((*link)->complete_ns > now_ns || (flush == FLUSH_FULL && *link == current)))
		link = &(*link)->next;
	struct buffer *buffer = *link;
	if (buffer && !(*link = buffer->next))
		end = link;
	if (buffer == current)
		current = NULL;
	pthread_mutex_unlock(&lock);
	return buffer;
}

static void flush_buffers(enum flush flush)
{
	pthread_mutex_lock(&delivering);
	uint64_t now_ns = standin_device_ns();
	struct buffer *buffer;
	for (int left = held_buffers; left-- && (buffer = take_buffer(flush, now_ns));)
		deliver(buffer, now_ns);
	pthread_mutex_unlock(&delivering);
}

static void *deliver_full_buffers(void *unused)
{
	for (;; usleep(WORKER_PERIOD_US))
		flush_buffers(FLUSH_FULL);
	return NULL;
}

static void start_worker(void)
{
	pthread_t thread;
	if (pthread_create(&thread, NULL, deliver_full_buffers, NULL))
		abort();
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc funcBufferRequested,
					   CUpti_BuffersCallbackCompleteFunc funcBufferCompleted)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	standin_join_driver();
	if (!funcBufferRequested || !funcBufferCompleted)
		return CUPTI_ERROR_INVALID_PARAMETER;
	complete_buffer = funcBufferCompleted;
	request_buffer = funcBufferRequested;
	pthread_once(&once, start_worker);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc funcTimestamp)
{
	standin_join_driver();
	if (!funcTimestamp)
		return CUPTI_ERROR_INVALID_PARAMETER;
	/* It has to come before any activity is enabled. */
	if (enabled_kinds)
		abort();
	registered_clock = funcTimestamp;
	clock_registrations++;
	return CUPTI_SUCCESS;
}

static uint64_t bit_of(CUpti_ActivityKind kind)
{
	standin_join_driver();
	/* This one makes all kernels run one after another. */
	if (kind == CUPTI_ACTIVITY_KIND_KERNEL)
		abort();
	return kind < 64 ? 1ULL << kind : 0;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind)
{
	enabled_kinds |= bit_of(kind);
	return bit_of(kind) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind)
{
	enabled_kinds &= ~bit_of(kind);
	return bit_of(kind) ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_KIND;
}

CUptiResult cuptiActivityFlushAll(uint32_t flag)
{
	if (!complete_buffer)
		return CUPTI_ERROR_INVALID_OPERATION;
	flush_buffers(flag & CUPTI_ACTIVITY_FLAG_FLUSH_FORCED ? FLUSH_ALL : FLUSH_COMPLETE);
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t validBufferSizeBytes,
				       CUpti_Activity **record)
{
	if (!buffer)
		return CUPTI_ERROR_INVALID_PARAMETER;
	uint8_t *next = *record ? (uint8_t *)*record + size_of((*record)->kind) : buffer;
	if (next >= buffer + validBufferSizeBytes)
		return CUPTI_ERROR_MAX_LIMIT_REACHED;
	*record = (CUpti_Activity *)next;
	return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext context, uint32_t streamId, size_t *dropped)
{
	pthread_mutex_lock(&lock);
	*dropped = dropped_count;
	dropped_count = 0;
	pthread_mutex_unlock(&lock);
	return CUPTI_SUCCESS;
}
