/* libhccl, and libhcomm, which has the communicators in recent releases of CANN. */
#include "runtimes/shapes.h"

/* clang-format off */
#define TYPE(position)		[FIELD_HCCL_TYPE] = ARG32(position)
#define ELEMENTS(position)	COUNT(position), TYPE((position) + 1)

static const struct row rows[] = {
	{ "HcclAllReduce", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ON(6) }, .operation = "all_reduce" },
	{ "HcclReduceScatter", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ON(6) }, .operation = "reduce_scatter" },
	{ "HcclReduceScatterV", CATEGORY_COLLECTIVE, { ELEMENTS(5), REDUCTION(7), ON(8) }, .operation = "reduce_scatter" },
	{ "HcclReduce", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ROOT(6), ON(7) }, .operation = "reduce" },
	{ "HcclBroadcast", CATEGORY_COLLECTIVE, { ELEMENTS(2), ROOT(4), ON(5) }, .operation = "broadcast" },
	{ "HcclScatter", CATEGORY_COLLECTIVE, { ELEMENTS(3), ROOT(5), ON(6) }, .operation = "scatter" },
	{ "HcclAllGather", CATEGORY_COLLECTIVE, { ELEMENTS(3), ON(5) }, .operation = "all_gather" },
	{ "HcclAllGatherV", CATEGORY_COLLECTIVE, { COUNT(2), TYPE(6), ON(7) }, .operation = "all_gather" },
	{ "HcclAlltoAll", CATEGORY_COLLECTIVE, { ELEMENTS(2), ON(7) }, .operation = "all_to_all" },
	/* These three keep their sizes in arrays, which stay unread. */
	{ "HcclAlltoAllV", CATEGORY_COLLECTIVE, { TYPE(4), ON(9) }, .operation = "all_to_all" },
	{ "HcclAlltoAllVC", CATEGORY_COLLECTIVE, { TYPE(3), ON(6) }, .operation = "all_to_all" },
	{ "HcclBatchSendRecv", CATEGORY_COLLECTIVE, { ON(3) }, ROW_POINT_TO_POINT, .operation = "send_receive" },
	{ "HcclSend", CATEGORY_COLLECTIVE, { ELEMENTS(2), PEER_RANK(4), ON(5) }, .operation = "send" },
	{ "HcclRecv", CATEGORY_COLLECTIVE, { ELEMENTS(2), PEER_RANK(4), ON(5) }, .operation = "receive" },
	{ "HcclBarrier", CATEGORY_COLLECTIVE, { ON(1) }, .operation = "barrier" },
	/* The launches of a group's collectives are made here. */
	{ "HcclGroupEnd", CATEGORY_OTHER, .flags = ROW_HOLDS_WORK },

	{ "HcclCommInitRootInfo", CATEGORY_OTHER, { RANKS(1), RANK(3) }, CREATES, .out = 4 },
	{ "HcclCommInitRootInfoConfig", CATEGORY_OTHER, { RANKS(1), RANK(3) }, CREATES, .out = 5 },
	{ "HcclCommInitClusterInfo", CATEGORY_OTHER, { RANK(2) }, CREATES, .out = 3 },
	{ "HcclCommInitClusterInfoConfig", CATEGORY_OTHER, { RANK(2) }, CREATES, .out = 4 },
	{ "HcclCreateSubCommConfig", CATEGORY_OTHER, { RANKS(2), RANK(5) }, CREATES, .out = 7 },
	{ "HcclCommInitAll", CATEGORY_OTHER, { HANDLES(3, 1), RANKS(1) }, CREATES },
	{ "HcclCommDestroy", CATEGORY_OTHER, { COMMUNICATOR(1) }, ROW_HOLDS_WORK, .effect = EFFECT_DESTROY_COMMUNICATOR },
	{ "HcclGetRankId", .fields = { COMMUNICATOR(1) }, ROW_SILENT | ROW_OUT_32, .out = 2, .effect = EFFECT_TELL_RANK },
	{ "HcclGetRankSize", .fields = { COMMUNICATOR(1) }, ROW_SILENT | ROW_OUT_32, .out = 2, .effect = EFFECT_TELL_RANKS },
};
/* clang-format on */

const struct runtime hccl_runtime = {
	API_HCCL, "HCCL", 0, { 0 }, rows, ARRAY_SIZE(rows), RESULTS_HCCL,
};
