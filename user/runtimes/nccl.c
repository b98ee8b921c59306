/* libnccl, and librccl, which has the same names. */
#include "runtimes/shapes.h"

/* clang-format off */
#define ELEMENTS(position)	COUNT(position), [FIELD_NCCL_TYPE] = ARG32((position) + 1)
/* The 128 bytes of an ncclUniqueId are passed by value. */
#define WITH_ID			RANKS(2), RANK(BY_CPU(3, 4))

static const struct row rows[] = {
	{ "ncclAllReduce", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ON(6) }, .operation = "all_reduce" },
	{ "ncclAllReduceConfig", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ON(6) }, .operation = "all_reduce" },
	{ "ncclAllReduceWithBias", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ON(6) }, .operation = "all_reduce" },
	{ "ncclReduceScatter", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ON(6) }, .operation = "reduce_scatter" },
	{ "ncclReduceScatterConfig", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ON(6) }, .operation = "reduce_scatter" },
	{ "ncclReduce", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ROOT(6), ON(7) }, .operation = "reduce" },
	{ "ncclReduceConfig", CATEGORY_COLLECTIVE, { ELEMENTS(3), REDUCTION(5), ROOT(6), ON(7) }, .operation = "reduce" },
	{ "ncclBroadcast", CATEGORY_COLLECTIVE, { ELEMENTS(3), ROOT(5), ON(6) }, .operation = "broadcast" },
	{ "ncclBroadcastConfig", CATEGORY_COLLECTIVE, { ELEMENTS(3), ROOT(5), ON(6) }, .operation = "broadcast" },
	{ "ncclBcast", CATEGORY_COLLECTIVE, { ELEMENTS(2), ROOT(4), ON(5) }, .operation = "broadcast" },
	{ "ncclGather", CATEGORY_COLLECTIVE, { ELEMENTS(3), ROOT(5), ON(6) }, .operation = "gather" },
	{ "ncclGatherConfig", CATEGORY_COLLECTIVE, { ELEMENTS(3), ROOT(5), ON(6) }, .operation = "gather" },
	{ "ncclScatter", CATEGORY_COLLECTIVE, { ELEMENTS(3), ROOT(5), ON(6) }, .operation = "scatter" },
	{ "ncclScatterConfig", CATEGORY_COLLECTIVE, { ELEMENTS(3), ROOT(5), ON(6) }, .operation = "scatter" },
	{ "ncclAllGather", CATEGORY_COLLECTIVE, { ELEMENTS(3), ON(5) }, .operation = "all_gather" },
	{ "ncclAllGatherConfig", CATEGORY_COLLECTIVE, { ELEMENTS(3), ON(5) }, .operation = "all_gather" },
	{ "ncclAlltoAll", CATEGORY_COLLECTIVE, { ELEMENTS(3), ON(5) }, .operation = "all_to_all" },
	{ "ncclAlltoAllConfig", CATEGORY_COLLECTIVE, { ELEMENTS(3), ON(5) }, .operation = "all_to_all" },
	{ "ncclAllToAll", CATEGORY_COLLECTIVE, { ELEMENTS(3), ON(5) }, .operation = "all_to_all" },
	{ "ncclAllToAllv", CATEGORY_COLLECTIVE, { [FIELD_NCCL_TYPE] = ARG32(7), ON(8) }, .operation = "all_to_all" },
	{ "ncclSend", CATEGORY_COLLECTIVE, { ELEMENTS(2), PEER_RANK(4), ON(5) }, .operation = "send" },
	{ "ncclRecv", CATEGORY_COLLECTIVE, { ELEMENTS(2), PEER_RANK(4), ON(5) }, .operation = "receive" },
	{ "ncclPutSignal", CATEGORY_COLLECTIVE, { ELEMENTS(2), PEER_RANK(4), ON(10) }, .operation = "put" },
	{ "ncclSignal", CATEGORY_COLLECTIVE, { PEER_RANK(1), ON(5) }, .operation = "signal" },
	{ "ncclWaitSignal", CATEGORY_COLLECTIVE, { ON(3) }, ROW_POINT_TO_POINT, .operation = "wait_signal" },
	/* The launches of a group's collectives are made here. */
	{ "ncclGroupEnd", CATEGORY_OTHER, .flags = ROW_HOLDS_WORK },

	{ "ncclCommInitRank", CATEGORY_OTHER, { WITH_ID }, CREATES, .out = 1 },
	{ "ncclCommInitRankConfig", CATEGORY_OTHER, { WITH_ID }, CREATES, .out = 1 },
	{ "ncclCommInitRankScalable", CATEGORY_OTHER, { RANKS(2), RANK(3) }, CREATES, .out = 1 },
	{ "ncclCommInitAll", CATEGORY_OTHER, { HANDLES(1, 2), RANKS(2) }, CREATES },
	{ "ncclCommSplit", CATEGORY_OTHER, { }, CREATES, .out = 4 },
	{ "ncclCommShrink", CATEGORY_OTHER, { }, CREATES, .out = 4 },
	{ "ncclCommGrow", CATEGORY_OTHER, { RANKS(2) }, CREATES, .out = 5 },
	{ "ncclCommDestroy", CATEGORY_OTHER, { COMMUNICATOR(1) }, ROW_HOLDS_WORK, .effect = EFFECT_DESTROY_COMMUNICATOR },
	{ "ncclCommAbort", CATEGORY_OTHER, { COMMUNICATOR(1) }, ROW_HOLDS_WORK, .effect = EFFECT_DESTROY_COMMUNICATOR },
	{ "ncclCommUserRank", .fields = { COMMUNICATOR(1) }, ROW_SILENT | ROW_OUT_32, .out = 2, .effect = EFFECT_TELL_RANK },
	{ "ncclCommCount", .fields = { COMMUNICATOR(1) }, ROW_SILENT | ROW_OUT_32, .out = 2, .effect = EFFECT_TELL_RANKS },
};
/* clang-format on */

const struct runtime nccl_runtime = {
	API_NCCL, "NCCL", 0, { 0 }, rows, ARRAY_SIZE(rows), RESULTS_NCCL,
};
