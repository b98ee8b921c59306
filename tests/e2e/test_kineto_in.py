"""What Perfetto holds after a conversion of the PyTorch profiler's JSON."""
import json
import os
import random
import re
import subprocess
from decimal import Decimal

import pytest

from tools.kineto_files import BASE_NS, PID, complete, converted, document, event, flow, metadata
from tools.kineto_files import run_convert
from tools.session import BUILD, GPUOBS
from tools.torch_trace import torch_trace

US = 1000
GEMM = "void cutlass::Kernel2<cutlass_80_tensorop_s1688gemm>(Params)"
COPY = "Memcpy HtoD (Pageable -> Device)"
HEAP = {"Device Type": 1, "Device Id": 1, "Total Reserved": 2**21}
EVENTS_OF_CUDA = [
    complete("cpu_op", "aten::mm", 10, 40, **{"External id": 1, "Input Dims": [[2, 3], []]}),
    flow("s", 11, 10, category="fwdbwd"),
    complete("cpu_op", "MmBackward0", 200, 10, tid=4101),
    flow("f", 11, 200, tid=4101, category="fwdbwd"),
    event("i", "cpu_instant_event", "[memory]", 12, args=HEAP | {"Total Allocated": 512}),
    event("i", "cpu_instant_event", "[memory]", 13, args=HEAP | {"Total Allocated": 0}),
    complete(
        "kernel", GEMM, 60.001, 30.5, 1, 7, device=1, stream=7, correlation=11, grid=[4, 2, 1]
    ),
    flow("f", 11, 60.001, 1, 7),
    complete("cuda_runtime", "cudaLaunchKernel", 20, 5, cbid=211, correlation=11),
    flow("s", 11, 20),
    complete("gpu_memcpy", COPY, 61, 2, 1, 20, device=1, stream=20, correlation=12, bytes=4096),
    complete("cuda_runtime", "cudaMemcpyAsync", 30, 5, correlation=12),
    complete("kernel", "first", 100, 10, 1, 7, device=1, stream=7, correlation=13),
    complete("gpu_memset", "Memset (Device)", 105, 10, 1, 7, device=1, stream=7, correlation=13),
    complete("cuda_runtime", "cudaGraphLaunch", 70, 5, correlation=13),
    flow("f", 13, 70),
    complete("cuda_sync", "Stream Sync", 81, 35, 1, 1000007, stream=7, correlation=14),
    flow("f", 14, 81, 1, 1000007),
    complete("cuda_runtime", "cudaStreamSynchronize", 80, 40, correlation=14),
    flow("s", 14, 80),
    complete("cuda_runtime", "cudaEventRecord", 130, 1, correlation=15),
    flow("f", 15, 130),
    complete("gpu_user_annotation", "forward", 60, 30.502, 1, 7),
    event("C", "hardware_counters", "SM Active", 65, "GPU 1 Counters", 0, args={"": 0.75}),
    metadata("process_name", PID, 0, name="python"),
    metadata("process_labels", PID, 0, labels="CPU"),
    metadata("process_name", 1, 0, name="python"),
    metadata("process_labels", 1, 0, labels="GPU 1"),
    metadata("process_sort_index", 1, 0, sort_index=5000001),
    metadata("thread_name", PID, 4101, name="thread 4101 (pt_autograd_0)"),
]
FACTS = {
    "deviceProperties": [{"id": 1, "name": "NVIDIA H100 80GB HBM3", "numSms": 132}],
    "distributedInfo": {"backend": "nccl", "rank": 3},
    "host_name": "trainer-7",
    "baseTimeNanoseconds": BASE_NS,
}
ARROWS_OF_CUDA = [
    ("aten::mm", "MmBackward0"),
    ("cudaGraphLaunch", "Memset (Device)"),
    ("cudaGraphLaunch", "first"),
    ("cudaLaunchKernel", GEMM),
    ("cudaMemcpyAsync", COPY),
    ("cudaStreamSynchronize", "Stream Sync"),
]
GPU_TRACKS = """select s.name, t.name from slice s join track t on t.id = track_id
    where t.name glob 'GPU*' order by ts"""


def as_perfetto_has_it(value):
    if isinstance(value, Decimal):
        return pytest.approx(float(value))
    is_scalar = isinstance(value, (int, str))
    return value if is_scalar else json.dumps(value, separators=(",", ":"), default=float)


def assert_every_slice_is_intact(result, text):
    def order(each):
        return each[:4] + (sorted(each[4]), each[4].get("Ev Idx", 0))

    expected = [
        (
            each.get("cat", ""),
            each["name"],
            int(each["ts"] * US),
            int(each.get("dur", 0) * US),
            {key: as_perfetto_has_it(value) for key, value in each.get("args", {}).items()},
        )
        for each in json.loads(text, parse_float=Decimal)["traceEvents"]
        if each["ph"] in "Xi"
    ]
    assert sorted(result.slices(), key=order) == sorted(expected, key=order)


def test_a_trace_by_the_real_profiler_keeps_every_event(tmp_path):
    text = torch_trace().read_text()
    events = json.loads(text, parse_float=Decimal)["traceEvents"]
    with converted(tmp_path, text) as result:
        assert result.warnings == []
        assert_every_slice_is_intact(result, text)
        categories = {category for category, *_ in result.slices()}
        assert categories >= {"cpu_op", "user_annotation", "python_function"}
        assert len(result.arrows()) == sum(each["ph"] == "s" for each in events)
        assert ("aten::addmm", "AddmmBackward0") in result.arrows()
        assert [row[2] for row in result.counters() if row[0] == "CPU memory allocated"] == [
            each["args"]["Total Allocated"] for each in events if each["name"] == "[memory]"
        ]


@pytest.fixture(scope="module")
def cuda(tmp_path_factory):
    with converted(tmp_path_factory.mktemp("cuda"), document(EVENTS_OF_CUDA, **FACTS)) as result:
        yield result


def test_gpu_events_keep_their_names_times_and_arguments(cuda):
    assert cuda.warnings == []
    assert_every_slice_is_intact(cuda, document(EVENTS_OF_CUDA))


def test_gpu_events_lie_on_their_streams(cuda):
    assert cuda.trace.rows(GPU_TRACKS) == [
        ("forward", "GPU 1 stream 7 annotations"),
        (GEMM, f"GPU 1 stream 7 (pid {PID})"),
        (COPY, f"GPU 1 stream 20 (pid {PID})"),
        ("Stream Sync", "GPU 1 stream 7 annotations"),
        ("first", f"GPU 1 stream 7 (pid {PID})"),
        ("Memset (Device)", f"GPU 1 stream 7 (pid {PID})"),
    ]


def test_flows_and_correlations_become_arrows(cuda):
    assert cuda.arrows() == ARROWS_OF_CUDA


def test_memory_events_and_counters_become_counters(cuda):
    assert cuda.counters() == [
        ("GPU 1 memory allocated", 12 * US, 512),
        ("GPU 1 memory allocated", 13 * US, 0),
        ("GPU 1 memory reserved", 12 * US, 2**21),
        ("SM Active", 65 * US, 0.75),
    ]


def wall_clock_offset(result):
    return int(
        result.trace.value(
            "select cast(clock_value - ts as text) from clock_snapshot"
            " where clock_name = 'REALTIME' limit 1"
        )
    )


def test_it_knows_the_machine_and_the_threads(cuda):
    trace = cuda.trace
    assert trace.rows("select name, vendor from gpu where gpu = 1") == [
        ("NVIDIA H100 80GB HBM3", "NVIDIA")
    ]
    assert trace.rows("select pid, name from process where pid") == [(PID, "python")]
    assert trace.value("select name from thread where tid = 4101") == "thread 4101 (pt_autograd_0)"
    facts = dict(trace.rows("select name, str_value from metadata"))
    assert facts["trace_attribute.kineto.distributedInfo"] == '{"backend":"nccl","rank":3}'
    assert facts["trace_attribute.kineto.traceName"] == "t.json"
    assert wall_clock_offset(cuda) == BASE_NS


def restyled(style):
    events = json.loads(json.dumps(EVENTS_OF_CUDA))
    whole = FACTS | {"traceEvents": events}
    if style == "windows":
        return "\ufeff" + json.dumps(whole, indent="\t").replace("\n", "\r\n")
    if style == "sorted keys, events first":
        return '{"traceEvents":' + json.dumps(events, sort_keys=True) + "," + json.dumps(FACTS)[1:]
    if style == "bare array, trailing commas":
        return json.dumps(events).replace("}", ",}").replace("1]", "1,]")[:-1] + ",{},]"
    if style == "whole numbers with a point":
        return re.sub(r'((?:pid|tid|"id|seconds)": \d+)', r"\1.0", json.dumps(whole))
    if style == "shuffled":
        random.Random(1).shuffle(events)
    if style == "quoted numbers":
        for each in events:
            each |= {key: str(each[key]) for key in ("pid", "tid", "ts", "dur") if key in each}
    return json.dumps(whole)


@pytest.mark.parametrize(
    "style",
    [
        "windows",
        "sorted keys, events first",
        "bare array, trailing commas",
        "shuffled",
        "quoted numbers",
        "whole numbers with a point",
    ],
)
def test_another_style_reads_like_the_clean_file(tmp_path, cuda, style):
    with converted(tmp_path, restyled(style)) as result:
        assert result.warnings == []
        assert result.slices() == cuda.slices()
        assert result.arrows() == ARROWS_OF_CUDA
        assert result.counters() == cuda.counters()
        assert result.trace.rows(GPU_TRACKS) == cuda.trace.rows(GPU_TRACKS)
        assert "bare" in style or wall_clock_offset(result) == BASE_NS


def test_rocm_in_a_container_whose_pid_is_also_a_devices(tmp_path):
    events = [
        complete("cuda_runtime", "hipLaunchKernel", 1, 2, 2, 2, cid=107, correlation=128),
        flow("s", 128, 1, 2, 2),
        complete("kernel", "Cijk_Alik", 5, 5, 2, 0, device=2, stream=0, correlation=128),
        flow("f", 128, 5, 2, 0),
        complete("gpu_user_annotation", "ProfilerStep#1", 4, 7, 2, 0),
        metadata("process_labels", 2, 0, labels="CPU"),
        metadata("process_labels", 2, 0, labels="GPU 2"),
    ]
    text = document(events, deviceProperties=[{"id": 2, "name": "AMD Instinct MI300X"}])
    with converted(tmp_path, text) as result:
        assert_every_slice_is_intact(result, text)
        assert result.arrows() == [("hipLaunchKernel", "Cijk_Alik")]
        assert result.trace.rows(GPU_TRACKS) == [
            ("ProfilerStep#1", "GPU 2 stream 0 annotations"),
            ("Cijk_Alik", "GPU 2 stream 0 (pid 2)"),
        ]
        [launch] = result.trace.slices("s.name = 'hipLaunchKernel'")
        assert (launch.pid, launch.tid) == (2, 2)
        assert result.trace.value("select vendor from gpu where gpu = 2") == "AMD"


def test_the_names_and_times_of_pytorch_1(tmp_path):
    now, thread = 1606910596930479, "4093687616"
    old = {"category": "async", "name": "launch"}
    heap = {"Device Type": 1, "Device Id": 0}
    events = [
        complete("Operator", "aten::fill_", now, 20, tid=thread),
        complete("Runtime", "cudaLaunchKernel", now + 2, 9, tid=thread),
        flow("s", 5, now + 3, tid=int(thread), **old),
        complete("Kernel", "fill", now + 30, 1, 0, "stream 7"),
        flow("f", 5, now + 30, 0, "stream 7", **old),
        complete("Memcpy", COPY, now + 40, 2, 0, "stream 7"),
        complete("Memset", "Memset (Device)", now + 50, 1, 0, "stream 8"),
        complete("User", "step", now + 60, 1, 0, "stream 7 user"),
        event("i", "", "[memory]", now + 4, tid=thread, args=heap | {"Bytes": 512}),
        event("i", "", "[memory]", now + 5, tid=thread, args=heap | {"Bytes": -128}),
    ]
    with converted(tmp_path, json.dumps(events)) as result:
        assert result.warnings == []
        assert_every_slice_is_intact(result, document(events))
        assert result.arrows() == [("cudaLaunchKernel", "fill")]
        assert [track for _, track in result.trace.rows(GPU_TRACKS)] == [
            f"GPU 0 stream 7 (pid {PID})",
            f"GPU 0 stream 7 (pid {PID})",
            f"GPU 0 stream 8 (pid {PID})",
            "GPU 0 stream 7 annotations",
        ]
        assert [(name, value) for name, _, value in result.counters()] == [
            ("GPU 0 memory allocated since the start", value) for value in (512, 384)
        ]
        assert wall_clock_offset(result) == 0


def test_slices_that_overlap_keep_their_nanoseconds(tmp_path):
    """In so short a time, many begin or end together, last no time, or overhang by 1 ns."""
    chance, now = random.Random(2), 1712195495740538
    spans = [(f"s{i}", chance.randrange(200), chance.randrange(40)) for i in range(400)]
    spans += [(f"stair{i}", 300 + i, 50) for i in range(100)]
    line = '{"ph":"X","name":"%s","pid":1,"tid":1,"ts":%d.%03d,"dur":%de-3}'
    events = [line % (name, now, ts, dur) for name, ts, dur in spans]
    with converted(tmp_path, document(events)) as result:
        assert sorted(result.spans()) == sorted((n, now * US + ts, dur) for n, ts, dur in spans)


def test_children_follow_a_parent_that_had_to_move(tmp_path):
    spans = [("step", 0, 100), ("late", 1, 9.001), ("moved", 10, 20), ("child", 12, 1)]
    spans += [("inner", 50, 1), ("outer", 50, 2)]
    with converted(tmp_path, document(complete("cpu_op", *span) for span in spans)) as result:
        assert dict(
            result.trace.rows(
                "select s.name, p.name from slice s join slice p on p.id = s.parent_id"
            )
        ) == {"late": "step", "child": "moved", "outer": "step", "inner": "outer"}


def test_the_other_phases_of_chromes_format(tmp_path):
    events = [
        event("E", "", "", 9, args={"result": 1}),
        event("B", "c", "outer", 1, args={"input": 2}),
        event("B", "c", "inner", 2),
        event("E", "", "", 3),
        event("b", "net", "request 1", 4, id="0xa"),
        event("b", "net", "request 2", 5, id="0xb"),
        event("e", "net", "request 1", 6, tid=5, id="0xa"),
        event("e", "net", "request 2", 7, id="0xb"),
        event("I", "c", "mark", 8, cname="red"),
        complete("c", "middle", 10, 5, tid=5),
        complete("c", "next", 20, 5, tid=6),
        flow("s", "x", 2.5, category="task"),
        flow("t", "x", 12, tid=5, category="task"),
        event("f", "task", "task", 18, tid=6, id="x"),
        event("C", "c", "queue", 3, args={"in": 1, "out": "2.5"}),
        metadata("process_name", PID, 0, name="server"),
        metadata("process_labels", PID, 0, labels="rank 3"),
    ]
    with converted(tmp_path, document(events)) as result:
        assert result.warnings == []
        assert [(name, ts / US, dur / US, args) for _, name, ts, dur, args in result.slices()] == [
            ("outer", 1, 8, {"input": 2, "result": 1}),
            ("inner", 2, 1, {}),
            ("request 1", 4, 2, {"id": "0xa"}),
            ("request 2", 5, 2, {"id": "0xb"}),
            ("mark", 8, 0, {"cname": "red"}),
            ("middle", 10, 5, {}),
            ("next", 20, 5, {}),
        ]
        assert result.arrows() == [("inner", "middle"), ("middle", "next")]
        assert result.counters() == [("queue in", 3 * US, 1), ("queue out", 3 * US, 2.5)]
        assert (
            result.trace.value(f"select name from process where pid = {PID}") == "server (rank 3)"
        )


def test_a_trace_with_more_names_than_memory_waits_on_disk(tmp_path):
    count, filler = 1500, "n" * 40_000
    order = random.Random(3).sample(range(count), count)
    text = document(complete("cpu_op", f"{i}{filler}", i, 0.5) for i in order)
    failed = run_convert(tmp_path, text, env=os.environ | {"TMPDIR": str(tmp_path / "absent")})
    assert failed.returncode == 1 and not (tmp_path / "out.pftrace").exists()
    assert f"cannot make a temporary file in {tmp_path}/absent" in failed.stderr

    command = (
        f"mount -t tmpfs -o size=1m none /mnt && TMPDIR=/mnt {GPUOBS} convert in.json -o x.pftrace"
    )
    full = subprocess.run(
        ["unshare", "--mount", "sh", "-c", command], cwd=tmp_path, capture_output=True, text=True
    )
    assert full.returncode == 1 and "No space left on device; set TMPDIR" in full.stderr

    with converted(tmp_path, text) as result:
        assert result.trace.rows(
            "select count(*), sum(dur) from slice"
            f" where name = (ts / 1000) || replace(hex(zeroblob({len(filler) // 2})), '0', 'n')"
        ) == [(count, count * 500)]
    (tmp_path / "in.json").unlink()


def test_the_benchmarks_job_converts_whole(tmp_path):
    text = subprocess.check_output([BUILD / "tests/bench/kineto_job", "1"], text=True)
    with converted(tmp_path, text) as result:
        assert result.warnings == []
        assert_every_slice_is_intact(result, text)
        assert len(result.arrows()) == text.count('"ph": "s"')
