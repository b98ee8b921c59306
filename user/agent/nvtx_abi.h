/* What the agent needs of NVTX 3. tests/standins/nvtx_tool.c compares it with the headers. */
#pragma once

#include <stdint.h>

/* The hooks, with their module and their place in it. */
#define NVTX_HOOKS(X)                                                                              \
	X(CORE, MarkEx, 1)                                                                         \
	X(CORE, MarkA, 2)                                                                          \
	X(CORE, MarkW, 3)                                                                          \
	X(CORE, RangeStartEx, 4)                                                                   \
	X(CORE, RangeStartA, 5)                                                                    \
	X(CORE, RangeStartW, 6)                                                                    \
	X(CORE, RangeEnd, 7)                                                                       \
	X(CORE, RangePushEx, 8)                                                                    \
	X(CORE, RangePushA, 9)                                                                     \
	X(CORE, RangePushW, 10)                                                                    \
	X(CORE, RangePop, 11)                                                                      \
	X(CORE2, DomainMarkEx, 1)                                                                  \
	X(CORE2, DomainRangeStartEx, 2)                                                            \
	X(CORE2, DomainRangeEnd, 3)                                                                \
	X(CORE2, DomainRangePushEx, 4)                                                             \
	X(CORE2, DomainRangePop, 5)                                                                \
	X(CORE2, DomainRegisterStringA, 10)                                                        \
	X(CORE2, DomainRegisterStringW, 11)                                                        \
	X(CORE2, DomainCreateA, 12)                                                                \
	X(CORE2, DomainCreateW, 13)

enum {
	NVTX_MODULE_CORE = 1,
	NVTX_MODULE_CORE2 = 5,
	NVTX_TABLE_OF_CALLBACKS = 1,
	NVTX_WITHOUT_TRACKING = -2,
};

enum nvtx_message_kind { NVTX_NO_MESSAGE, NVTX_ASCII, NVTX_WIDE, NVTX_REGISTERED };

struct nvtx_attributes {
	uint16_t version, size;
	uint8_t unused[28];
	int32_t message_kind;
	const void *message;
};

struct nvtx_callbacks {
	uint64_t size;
	/* Each entry of the table points to one of the caller's function pointers. */
	int (*get_module)(int module, void ****table_out, unsigned int *last_place_out);
};

typedef const void *(*nvtx_get_table)(uint32_t id);
