/* Compares the agent's idea of CUPTI with the headers. It is compiled with each version of them. */
#include "agent/cupti_abi.h"
#include "cupti_standin.h"

#define SAME_FIELD(ours, our_field, theirs, their_field)                                           \
	_Static_assert(offsetof(struct ours, our_field) == offsetof(theirs, their_field) &&        \
			       sizeof(((struct ours *)0)->our_field) ==                            \
				       sizeof(((theirs *)0)->their_field),                         \
		       #our_field)
#define SAME_CONSTANT(name, value) _Static_assert((int)PTI_##name == (int)CUPTI_##name, #name);

CUPTI_CONSTANTS(SAME_CONSTANT)
_Static_assert(CUPTI_API_VERSION >= OLDEST_CUPTI && CUPTI_API_VERSION < FIRST_UNKNOWN_CUPTI,
	       "a known version");

#define SAME_PLACE(ours, theirs)                                                                   \
	SAME_FIELD(ours, kind, theirs, kind);                                                      \
	SAME_FIELD(ours, start_ns, theirs, start);                                                 \
	SAME_FIELD(ours, end_ns, theirs, end);                                                     \
	SAME_FIELD(ours, device, theirs, deviceId);                                                \
	SAME_FIELD(ours, context, theirs, contextId);                                              \
	SAME_FIELD(ours, stream, theirs, streamId)

#define SAME_KERNEL(theirs)                                                                        \
	SAME_PLACE(cupti_kernel, theirs);                                                          \
	SAME_FIELD(cupti_kernel, grid[0], theirs, gridX);                                          \
	SAME_FIELD(cupti_kernel, grid[1], theirs, gridY);                                          \
	SAME_FIELD(cupti_kernel, grid[2], theirs, gridZ);                                          \
	SAME_FIELD(cupti_kernel, block[0], theirs, blockX);                                        \
	SAME_FIELD(cupti_kernel, block[1], theirs, blockY);                                        \
	SAME_FIELD(cupti_kernel, block[2], theirs, blockZ);                                        \
	SAME_FIELD(cupti_kernel, correlation, theirs, correlationId);                              \
	SAME_FIELD(cupti_kernel, name, theirs, name);                                              \
	SAME_FIELD(cupti_kernel, graph, theirs, graphId)

#define SAME_TRANSFER(theirs, form)                                                                \
	SAME_PLACE(cupti_copy, theirs);                                                            \
	SAME_FIELD(cupti_copy, bytes, theirs, bytes);                                              \
	SAME_FIELD(cupti_copy, form.correlation, theirs, correlationId);                           \
	SAME_FIELD(cupti_copy, form.graph, theirs, graphId)

#define SAME_COPY(theirs, form)                                                                    \
	SAME_TRANSFER(theirs, form);                                                               \
	SAME_FIELD(cupti_copy, direction, theirs, copyKind)

/* The headers keep the records of the releases before them. */
SAME_KERNEL(CUpti_ActivityKernel9);
#if CUPTI_API_VERSION >= 130000
SAME_KERNEL(CUpti_ActivityKernel10);
#endif
SAME_KERNEL(kernel_record);
SAME_COPY(CUpti_ActivityMemcpy5, local);
SAME_COPY(CUpti_ActivityMemcpy6, local);
SAME_COPY(CUpti_ActivityMemcpyPtoP4, peer);
SAME_TRANSFER(CUpti_ActivityMemset4, local);

SAME_FIELD(cupti_call, site, CUpti_CallbackData, callbackSite);
SAME_FIELD(cupti_call, result, CUpti_CallbackData, functionReturnValue);
SAME_FIELD(cupti_call, symbol, CUpti_CallbackData, symbolName);
SAME_FIELD(cupti_call, correlation, CUpti_CallbackData, correlationId);

/* An enum is compatible with uint32_t. The agent has other types for handles and records. */
#define SAME_TYPE(ours, theirs) _Static_assert(__builtin_types_compatible_p(ours, theirs), #theirs)
#define OURS(name, ...) typedef uint32_t our_##name(__VA_ARGS__);
#define SAME_FUNCTION(name) SAME_TYPE(our_##name, typeof(cupti##name))
#define SAME_BUT_FOR_HANDLES(name, ours, theirs)                                                   \
	SAME_TYPE(our_##name, uint32_t ours);                                                      \
	SAME_TYPE(typeof(cupti##name), uint32_t theirs)

CUPTI_FUNCTIONS(OURS)
SAME_TYPE(cupti_callback, CUpti_CallbackFunc);
SAME_TYPE(cupti_buffer_request, CUpti_BuffersCallbackRequestFunc);
SAME_TYPE(cupti_buffer_return, void (*)(void *, uint32_t, uint8_t *, size_t, size_t));
SAME_TYPE(CUpti_BuffersCallbackCompleteFunc,
	  void (*)(CUcontext, uint32_t, uint8_t *, size_t, size_t));
SAME_FUNCTION(GetVersion);
SAME_FUNCTION(GetTimestamp);
SAME_FUNCTION(GetCallbackName);
SAME_FUNCTION(ActivityRegisterTimestampCallback);
SAME_FUNCTION(ActivityEnable);
SAME_FUNCTION(ActivityDisable);
SAME_FUNCTION(ActivityFlushAll);
SAME_BUT_FOR_HANDLES(Subscribe, (void **, cupti_callback, void *),
		     (CUpti_SubscriberHandle *, cupti_callback, void *));
SAME_BUT_FOR_HANDLES(Unsubscribe, (void *), (CUpti_SubscriberHandle));
SAME_BUT_FOR_HANDLES(EnableCallback, (uint32_t, void *, uint32_t, uint32_t),
		     (uint32_t, CUpti_SubscriberHandle, uint32_t, uint32_t));
SAME_BUT_FOR_HANDLES(ActivityRegisterCallbacks, (cupti_buffer_request, cupti_buffer_return),
		     (cupti_buffer_request, CUpti_BuffersCallbackCompleteFunc));
SAME_BUT_FOR_HANDLES(ActivityGetNextRecord, (uint8_t *, size_t, const uint32_t **),
		     (uint8_t *, size_t, CUpti_Activity **));
SAME_BUT_FOR_HANDLES(ActivityGetNumDroppedRecords, (void *, uint32_t, size_t *),
		     (CUcontext, uint32_t, size_t *));

#define COUNT_ONE(name, ...) +1
_Static_assert(0 CUPTI_FUNCTIONS(COUNT_ONE) == 13, "each function has a line above");
