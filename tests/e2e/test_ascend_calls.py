"""Ascend's calls, operators and collectives, on the stand-ins."""
from collections import Counter

import pytest

from tools.call_lists import live_bytes, pick
from tools.session import WORKLOADS

STEPS = WORKLOADS / "ascend_steps"
DEVICE_BASE = 0x12C000000000


def children(calls, parent):
    return [call for call in calls if call.parent_id == parent.id]


def test_two_layers_make_one_slice(session):
    session.record(
        STEPS, "device=3", "stream", "kernel=add_custom", "launch=20", "launch-directly=old", "sync"
    )
    trace = session.trace()
    *merged, registered, direct, wait = trace.calls()
    assert len(merged) == 20
    for launch in merged:
        assert launch.name == "add_custom" and launch.dur > 0 and launch.parent_id is None
        assert launch.args == {
            "call": "aclrtLaunchKernel",
            "api": "ascend",
            "result": 0,
            "kernel": "add_custom",
            "name_source": "creation",
            "grid": "40,1,1",
            "stream": wait.args["stream"],
            "ordinal": 3,
        }
    assert trace.functions(merged[0])[0] == "launch"
    assert pick([registered, direct, wait], "call", "grid", "ordinal") == [
        ("old", "rtKernelLaunchWithFlagV2", "7,1,1", 3),
        ("add_custom", "rtsLaunchKernelWithHostArgs", "9,1,1", 3),
        ("aclrtSynchronizeStream", "aclrtSynchronizeStream", None, 3),
    ]


def test_entry_only_still_counts_each_call_once(session):
    steps = ["stream", "kernel=k", "launch=5", "copy=1", "operators=1", "rank=0", "all-reduce=4"]
    session.record(STEPS, *steps, args=["--entry-only"])
    assert Counter(call.args["call"] for call in session.trace().calls()) == {
        "aclrtLaunchKernel": 5,
        "aclrtMemcpy": 1,
        "aclrtMemcpyAsync": 1,
        "aclnnAdd": 1,
        "aclnnMatmul": 1,
        "aclnnNonzero": 1,
        "aclnnFlashAttentionScore": 1,
        "aclrtLaunchKernelWithHostArgs": 2,
        "aclrtStreamWaitEvent": 1,
        "rtKernelLaunchWithHandleV2": 2,
        "rtAicpuKernelLaunchExWithArgs": 1,
        "aclrtSynchronizeStream": 1,
        "HcclCommInitRootInfo": 1,
        "HcclAllReduce": 1,
        "rtAicpuKernelLaunchWithFlag": 1,
    }


def test_a_reused_handle_loses_its_name_and_wild_names_cost_only_themselves(session):
    steps = "kernel=first launch=1 unload kernel launch=1 unload kernel=second launch=1 wild-names"
    session.record(STEPS, *steps.split())
    assert pick(session.trace().calls(), "name_source", "grid") == [
        ("first", "creation", "40,1,1"),
        ("aclrtLaunchKernel", "unknown", "40,1,1"),
        ("second", "creation", "40,1,1"),
        ("rtAicpuKernelLaunchExWithArgs", "unknown", "1,1,1"),
        ("rtAicpuKernelLaunchWithFlag", "unknown", "2,1,1"),
        ("rtAicpuKernelLaunchWithFlag", "unknown", "3,1,1"),
    ]


def operators_in(trace):
    calls = trace.calls()
    assert len({call.args["stream"] for call in calls}) == 1
    return [
        (call.name, pick(children(calls, call), "name_source", "grid"))
        for call in calls
        if call.parent_id is None
    ]


def operators_with(*add_kernel):
    return [
        ("aclnnAdd", [(*add_kernel, "8,1,1")]),
        (
            "aclnnMatmul",
            [
                ("aclnnMatmul", "operator", "20,1,1"),
                ("aclrtStreamWaitEvent", None, None),
                ("aclnnMatmul", "operator", "24,1,1"),
            ],
        ),
        (
            "aclnnNonzero",
            [("NonZero", "creation", "1,1,1"), ("aclrtSynchronizeStream", None, None)],
        ),
        ("aclnnFlashAttentionScore", [("aclnnFlashAttentionScore", "operator", "48,1,1")]),
    ]


def test_an_operator_holds_its_launches_and_names_those_without_a_name(session):
    session.record(STEPS, "stream", "operators=3")
    expected = operators_with("Add_fp16_high_performance", "creation")
    assert operators_in(session.trace()) == expected * 3


LATE_STEPS = [STEPS, "stream", "kernel=early", "operators=1", "ready", "operators=3", "launch=1"]


@pytest.mark.parametrize("method", ["session", "multi"])
def test_after_a_late_attach_the_operator_gives_the_name(session, method):
    session.record_rest(session.start_ready(*LATE_STEPS), "--attach", method)
    # The last launch is outside any operator, and must not keep the name of one.
    expected = operators_with("aclnnAdd", "operator") * 3 + [("aclrtLaunchKernel", [])]
    assert operators_in(session.trace()) == expected


@pytest.mark.parametrize(
    "option", ["--entry-only", pytest.param("--attach=single", marks=pytest.mark.slow)]
)
def test_an_operator_without_a_return_probe_gives_its_name_through_the_stack(session, option):
    run = session.record_rest(session.start_ready(*LATE_STEPS), option)
    trace = session.trace()
    names = ["aclnnAdd", "aclnnMatmul", "aclnnMatmul", "NonZero", "aclnnFlashAttentionScore"]
    assert [call.name for call in trace.calls("launch")] == names * 3 + ["aclrtLaunchKernel"]
    has_slices = "aclnnAdd" in trace.counts("other")
    assert has_slices == (option == "--entry-only") == ("get no slices" not in run.stderr)


def test_copies_have_their_size_and_direction(session):
    kinds = [f"copy={kind}" for kind in range(8)]
    # The lower layer numbers the later kinds in another way.
    session.record(STEPS, *kinds, "copy-directly=6", "copy-directly=8", "fill=77")
    assert pick(session.trace().calls(), "bytes", "direction") == [
        (function, size, direction)
        for direction in ("HtoH", "HtoD", "DtoH", "DtoD", None, "HtoD", "DtoD", "PtoP")
        for function, size in (("aclrtMemcpy", 100), ("aclrtMemcpyAsync", 200))
    ] + [
        ("rtMemcpyAsync", 300, "HtoD"),
        ("rtMemcpyAsync", 300, None),
        ("aclrtMemsetAsync", 77, "fill"),
    ]


def test_memory_counts_once_and_apart_from_the_hosts(session):
    steps = f"device=1 allocate=1000 allocate=500 free host-memory=64 allocate={2 << 30}"
    session.record(STEPS, *steps.split())
    trace = session.trace()
    kept, freed, release, host, host_release, failed = trace.calls()
    assert pick([kept, freed, host, failed], "bytes", "result") == [
        ("aclrtMalloc", 1000, 0),
        ("aclrtMalloc", 500, 0),
        ("aclrtMallocHost", 64, 0),
        ("aclrtMalloc", 2 << 30, 207001),
    ]
    assert kept.args["address"] == DEVICE_BASE and "address" not in failed.args
    assert release.args["address"] == freed.args["address"]
    assert host_release.args["address"] == host.args["address"]
    assert live_bytes(trace) == {
        "ascend device 1 live bytes": [1000, 1500, 1000, 0],
        "ascend host live bytes": [64, 0],
    }
    [live] = trace.calls("live")
    assert (live.args["bytes"], trace.functions(live)[0]) == (1000, "allocate")


def test_a_captured_model_runs_at_each_replay(session):
    steps = "stream kernel=k begin-capture launch=3 end-capture replay=50 update replay=50 launch=1"
    gpuobs = session.record(STEPS, *steps.split())
    launches = session.trace().calls("launch")
    replays = [("aclmdlRIExecuteAsync", None, 3)] * 50
    assert pick(launches, "captured", "kernel_count") == (
        [("k", 1, None)] * 3 + replays + [("k", 1, None)] + replays + [("k", None, None)]
    )
    assert gpuobs.number(r"^\s*([\d,]+)\s.*\bk$") == 301


def test_launches_on_a_stream_of_a_model_do_not_run(session):
    session.record(STEPS, *"stream kernel=k bind launch=1 unbind launch=1 replay=1".split())
    assert pick(session.trace().calls(), "captured", "kernels", "caveat") == [
        ("k", 1, None, None),
        ("k", None, None, None),
        ("aclmdlRIExecuteAsync", None, "unknown", "it was built or changed node by node"),
    ]


def test_collectives_hold_their_launches(session):
    session.record(STEPS, "stream", "rank=2", "collectives")
    trace = session.trace()
    collectives, launches = trace.calls("collective"), trace.calls("launch")
    assert pick(collectives, "operation", "data_type", "bytes", "reduction", "root", "peer") == [
        ("HcclReduce", "reduce", "float32", 40, "max", 5, None),
        ("HcclAllGather", "all_gather", "float16", 40, None, None, None),
        ("HcclBroadcast", "broadcast", "bfloat16", 60, None, 6, None),
        ("HcclAlltoAllV", "all_to_all", "float16", None, None, None, None),
        ("HcclBarrier", "barrier", None, None, None, None, None),
        ("HcclSend", "send", "float32", 160, None, None, 7),
    ]
    # Not every rank takes part in a send, so those count apart.
    assert [call.args["sequence"] for call in collectives] == [1, 2, 3, 4, 5, 1]
    for call in collectives:
        assert (call.args["api"], call.args["rank"], call.args["ranks"]) == ("hccl", 2, 8)
        assert not call.args["sequence_relative"]
        assert call.args["stream"] == launches[0].args["stream"]
    kernels = "RunReduce RunAllGather RunBroadcast RunAlltoAllV RunAllReduce RunSend".split()
    assert [(call.name, call.parent_id) for call in launches] == [
        (kernel, call.id) for kernel, call in zip(kernels, collectives)
    ]


def test_hccl_has_type_codes_of_its_own(session):
    types = {
        0: ("int8", 1000),
        1: ("int16", 2000),
        2: ("int32", 4000),
        3: ("float16", 2000),
        4: ("float32", 4000),
        5: ("int64", 8000),
        6: ("uint64", 8000),
        7: ("uint8", 1000),
        8: ("uint16", 2000),
        9: ("uint32", 4000),
        10: ("float64", 8000),
        11: ("bfloat16", 2000),
        12: ("int128", 16000),
        13: (None, None),
        14: ("hifloat8", 1000),
        15: ("float8_e4m3", 1000),
        16: ("float8_e5m2", 1000),
        17: ("float8_e8m0", 1000),
        255: (None, None),
    }
    session.record(STEPS, "rank=0", *(f"all-reduce={code}" for code in types))
    assert pick(session.trace().calls("collective"), "data_type", "bytes") == [
        ("HcclAllReduce", *expected) for expected in types.values()
    ]


def test_a_communicator_from_before_the_attach_counts_relatively(session):
    steps = "rank=2 all-reduce=4 ready all-reduce=4 all-reduce=4 leave rank=5 all-reduce=4"
    session.record_rest(session.start_ready(STEPS, *steps.split()))
    collectives = session.trace().calls("collective")
    assert pick(collectives, "sequence", "sequence_relative", "rank") == [
        ("HcclAllReduce", 1, 1, None),
        ("HcclAllReduce", 2, 1, None),
        ("HcclAllReduce", 1, 0, 5),
    ]
    assert len({call.args["communicator"] for call in collectives}) == 1
