/* ROCTx, and NVTX where it is a shared library. Only plain strings give a range its text. */
#include "runtimes/shapes.h"

/* clang-format off */
#define ATTRIBUTES(position)	[FIELD_NAME_TYPE] = AT32(position, 32), [FIELD_NAME] = AT(position, 40)
#define STARTS			.flags = ROW_SILENT | ROW_RETURNS_OBJECT, .effect = EFFECT_RANGE_START

static const struct row roctx_rows[] = {
	{ "roctxRangePushA", CATEGORY_RANGE, { NAME(1) }, SILENT_AT_ENTRY(RANGE_PUSH) },
	{ "roctxRangePop", CATEGORY_RANGE, SILENT_AT_ENTRY(RANGE_POP) },
	{ "roctxRangeStartA", CATEGORY_RANGE, { NAME(1) }, STARTS },
	{ "roctxRangeStop", CATEGORY_RANGE, { OBJECT(1) }, SILENT_AT_ENTRY(RANGE_STOP) },
	{ "roctxMarkA", CATEGORY_RANGE, { NAME(1) }, SILENT_AT_ENTRY(MARK) },
};

/* The first call sets NVTX up and then starts again. Only a return probe tells that from a second. */
static const struct row nvtx_rows[] = {
	{ "nvtxRangePushA", CATEGORY_RANGE, { NAME(1) }, SILENT(RANGE_PUSH) },
	{ "nvtxRangePushW", CATEGORY_RANGE, SILENT(RANGE_PUSH) },
	{ "nvtxRangePushEx", CATEGORY_RANGE, { ATTRIBUTES(1) }, SILENT(RANGE_PUSH) },
	{ "nvtxDomainRangePushEx", CATEGORY_RANGE, { OBJECT(1), ATTRIBUTES(2) }, SILENT(RANGE_PUSH) },
	{ "nvtxRangePushPayload", CATEGORY_RANGE, { OBJECT(1) }, SILENT(RANGE_PUSH) },
	{ "nvtxRangePop", CATEGORY_RANGE, SILENT_AT_ENTRY(RANGE_POP) },
	{ "nvtxDomainRangePop", CATEGORY_RANGE, { OBJECT(1) }, SILENT_AT_ENTRY(RANGE_POP) },
	{ "nvtxRangePopPayload", CATEGORY_RANGE, { OBJECT(1) }, SILENT_AT_ENTRY(RANGE_POP) },
	{ "nvtxRangeStartA", CATEGORY_RANGE, { NAME(1) }, STARTS },
	{ "nvtxRangeStartW", CATEGORY_RANGE, STARTS },
	{ "nvtxRangeStartEx", CATEGORY_RANGE, { ATTRIBUTES(1) }, STARTS },
	{ "nvtxDomainRangeStartEx", CATEGORY_RANGE, { ATTRIBUTES(2) }, STARTS },
	{ "nvtxRangeStartPayload", CATEGORY_RANGE, STARTS },
	{ "nvtxRangeEnd", CATEGORY_RANGE, { OBJECT(1) }, SILENT_AT_ENTRY(RANGE_STOP) },
	{ "nvtxDomainRangeEnd", CATEGORY_RANGE, { OBJECT(2) }, SILENT_AT_ENTRY(RANGE_STOP) },
	{ "nvtxRangeEndPayload", CATEGORY_RANGE, { OBJECT(2) }, SILENT_AT_ENTRY(RANGE_STOP) },
	{ "nvtxMarkA", CATEGORY_RANGE, { NAME(1) }, SILENT(MARK) },
	{ "nvtxMarkW", CATEGORY_RANGE, SILENT(MARK) },
	{ "nvtxMarkEx", CATEGORY_RANGE, { ATTRIBUTES(1) }, SILENT(MARK) },
	{ "nvtxMarkPayload", CATEGORY_RANGE, SILENT(MARK) },
	{ "nvtxDomainMarkEx", CATEGORY_RANGE, { ATTRIBUTES(2) }, SILENT(MARK) },
};
/* clang-format on */

const struct runtime roctx_runtime = {
	API_ROCTX, "ROCTx", 0, { 0 }, roctx_rows, ARRAY_SIZE(roctx_rows), .needs_exports = true,
};

const struct runtime nvtx_runtime = {
	API_NVTX, "NVTX", 0, { 0 }, nvtx_rows, ARRAY_SIZE(nvtx_rows), .needs_exports = true,
};
