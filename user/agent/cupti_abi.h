/*
 * What the agent needs of CUPTI. tests/standins/cupti_abi_checks.c compares it with the headers.
 *
 * From CUDA 12.0 to 13.2 the records have only grown at their ends (kernels 9 to 11, copies 5 and
 * 6), and CUPTI itself steps from one to the next. So one prefix of each serves them all.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* cuptiGetVersion counts from 18 to 28 in CUDA 12, and gives such as 130200 since. */
enum { OLDEST_CUPTI = 18, FIRST_UNKNOWN_CUPTI = 140000 };

#define CUPTI_CONSTANTS(X)                                                                         \
	X(ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, 39)                                            \
	X(ACTIVITY_KIND_MEMCPY, 1)                                                                 \
	X(ACTIVITY_KIND_MEMSET, 2)                                                                 \
	X(ACTIVITY_KIND_CONCURRENT_KERNEL, 10)                                                     \
	X(ACTIVITY_KIND_MEMCPY2, 22)                                                               \
	X(ACTIVITY_FLAG_FLUSH_FORCED, 1)                                                           \
	X(ACTIVITY_MEMCPY_KIND_HTOD, 1)                                                            \
	X(ACTIVITY_MEMCPY_KIND_DTOH, 2)                                                            \
	X(ACTIVITY_MEMCPY_KIND_HTOA, 3)                                                            \
	X(ACTIVITY_MEMCPY_KIND_ATOH, 4)                                                            \
	X(ACTIVITY_MEMCPY_KIND_ATOA, 5)                                                            \
	X(ACTIVITY_MEMCPY_KIND_ATOD, 6)                                                            \
	X(ACTIVITY_MEMCPY_KIND_DTOA, 7)                                                            \
	X(ACTIVITY_MEMCPY_KIND_DTOD, 8)                                                            \
	X(ACTIVITY_MEMCPY_KIND_HTOH, 9)                                                            \
	X(ACTIVITY_MEMCPY_KIND_PTOP, 10)                                                           \
	X(CB_DOMAIN_DRIVER_API, 1)                                                                 \
	X(CB_DOMAIN_RUNTIME_API, 2)                                                                \
	X(API_ENTER, 0)

#define CUPTI_CONSTANT(name, value) PTI_##name = (value),
enum { CUPTI_CONSTANTS(CUPTI_CONSTANT) };

struct cupti_kernel {
	uint32_t kind;
	uint8_t unused_1[12];
	uint64_t start_ns, end_ns, unused_2;
	uint32_t device, context, stream;
	uint32_t grid[3], block[3];
	uint32_t unused_3[4], correlation;
	uint64_t unused_4;
	const char *name;
	uint8_t unused_5[44];
	uint32_t graph;
};

/* A copy, or a memset, which has its value in place of the direction. */
struct cupti_copy {
	uint32_t kind;
	uint8_t direction, unused_1[3];
	uint64_t bytes, start_ns, end_ns;
	uint32_t device, context, stream;
	union {
		struct {
			uint32_t correlation, unused_2[6], graph;
		} local;
		struct {
			uint32_t unused_2[4], correlation, unused_3[4], graph;
		} peer;
	};
};

struct cupti_call {
	uint32_t site;
	const void *unused_1[2];
	const uint32_t *result;
	const char *symbol;
	const void *unused_2[3];
	uint32_t correlation;
};

typedef void (*cupti_callback)(void *context, uint32_t domain, uint32_t id, const void *data);
typedef void (*cupti_buffer_request)(uint8_t **buffer_out, size_t *size_out, size_t *records_out);
typedef void (*cupti_buffer_return)(void *context, uint32_t stream, uint8_t *buffer, size_t size,
				    size_t used_size);

/* Each returns 0 for success. cuptiFinalize is not among them: it stalls every thread. */
#define CUPTI_FUNCTIONS(X)                                                                         \
	X(GetVersion, uint32_t *)                                                                  \
	X(GetTimestamp, uint64_t *)                                                                \
	X(Subscribe, void **, cupti_callback, void *)                                              \
	X(Unsubscribe, void *)                                                                     \
	X(GetCallbackName, uint32_t, uint32_t, const char **)                                      \
	X(EnableCallback, uint32_t, void *, uint32_t, uint32_t)                                    \
	X(ActivityRegisterCallbacks, cupti_buffer_request, cupti_buffer_return)                    \
	X(ActivityRegisterTimestampCallback, uint64_t (*)(void))                                   \
	X(ActivityEnable, uint32_t)                                                                \
	X(ActivityDisable, uint32_t)                                                               \
	X(ActivityFlushAll, uint32_t)                                                              \
	X(ActivityGetNextRecord, uint8_t *, size_t, const uint32_t **)                             \
	X(ActivityGetNumDroppedRecords, void *, uint32_t, size_t *)
