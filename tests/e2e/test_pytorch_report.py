"""`report` and folded output on the PyTorch profiler's traces: a real one, and made-up GPU ones."""
import json
import subprocess
from collections import Counter

import pytest

from tools.conversions import run_convert
from tools.pprof import Profile
from tools.reports import ids, report_of, run_report
from tools.session import GPUOBS
from tools.torch_trace import torch_trace

GEMM = "void at::native::(anonymous namespace)::gemm<float, (bool)1>(float*, int)"
NCCL = "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevKernelArgsStorage<4096ul>)"


class Profiled:
    """One thread and its GPU, as Kineto writes them. Times are in microseconds."""

    def __init__(self, pid=4242, **facts):
        self.pid, self.facts = pid, facts
        self.events = []
        self.correlation = 100

    def slice(self, category, name, start, duration, where=None, **args):
        pid, tid = where or (self.pid, self.pid)
        event = dict(ph="X", cat=category, name=name, pid=pid, tid=tid, ts=start, dur=duration)
        self.events.append(event | {"args": args})

    def call(self, name, start, duration, category="cuda_runtime", **args):
        self.correlation += 1
        self.slice(category, name, start, duration, correlation=self.correlation, **args)

    def work(self, name, start, duration, category="kernel", stream=7, **args):
        """Of the latest call."""
        args |= {"device": 0, "stream": stream, "correlation": self.correlation}
        self.slice(category, name, start, duration, (0, stream), **args)

    def write(self, path):
        path.write_text(json.dumps({"schemaVersion": 1, **self.facts, "traceEvents": self.events}))
        return path


def waiting_loop(steps=100, has_python=True, waits_for_last=True):
    trace = Profiled()
    for start in range(1000, 1000 + 200 * steps, 200):
        if has_python:
            trace.slice("python_function", "train.py(12): step", start, 190)
            trace.slice("python_function", "torch/nn/modules/linear.py(9): forward", start + 1, 188)
        trace.slice("cpu_op", "aten::mm", start + 10, 20)
        trace.call("cudaLaunchKernel", start + 15, 10)
        duration = 100 if waits_for_last else 199
        trace.work(GEMM, start + 30, duration, grid=[4, 1, 1], block=[64, 1, 1])
        trace.slice("cpu_op", "aten::item", start + 35, 100)
        trace.call("cudaStreamSynchronize", start + 40, 92)
    return trace


def by_name(items):
    return {item["name"]: item for item in items}


def counts(items):
    return {item["name"]: item["count"] for item in items}


def test_the_operators_of_a_real_trace_without_a_gpu(folder):
    events = json.loads(torch_trace().read_text())["traceEvents"]
    operators = [event for event in events if event.get("cat") == "cpu_op"]
    [process] = report_of(torch_trace())["processes"]
    listed = [each for each in process["operators"] if each["kind"] == "operator"]
    assert counts(listed) == Counter(event["name"] for event in operators)
    addmm_ns = sum(round(1000 * e["dur"]) for e in operators if e["name"] == "aten::addmm")
    assert by_name(listed)["aten::addmm"]["total_ns"] == addmm_ns
    # All else happens inside the steps, so the self times add up to theirs.
    steps = by_name(process["operators"])["ProfilerStep"]
    assert (steps["count"], steps["kind"]) == (3, "annotation")
    assert sum(each["self_ns"] for each in process["operators"]) == steps["total_ns"]
    assert "ProfilerStep (annotation)" in run_report(torch_trace()).stdout
    run_report(torch_trace(), "--html", folder / "page.html")
    assert "ProfilerStep (annotation)" in (folder / "page.html").read_text()


def test_stacks_of_a_trace_without_a_gpu_have_the_operators_self_times(session):
    [process] = report_of(torch_trace())["processes"]
    self_times = +Counter({each["name"]: each["self_ns"] for each in process["operators"]})
    run = run_convert(torch_trace(), "--to", "folded", "-o", "-")
    assert "self times in ns" in run.stderr
    by_leaf = Counter()
    for line in run.stdout.decode().splitlines():
        stack, weight = line.rsplit(" ", 1)
        by_leaf[stack.split(";")[-1]] += int(weight)
        assert "aten::addmm" not in stack or "train_step (" in stack
    assert +by_leaf == self_times
    profile = Profile(session, torch_trace())
    assert "warning" not in profile.warnings and "Type: operator_time" in profile.ask("-top")
    assert profile.total("operator_time") == self_times.total()
    assert profile.top("operators")["aten::addmm"] == counts(process["operators"])["aten::addmm"]


def test_a_finding_names_the_users_function_and_nothing_unknown(folder):
    path = waiting_loop().write(folder / "loop.json")
    report = report_of(path)
    [finding] = report["findings"]
    assert (finding["id"], finding["count"]) == ("sync-after-launch", 100)
    assert finding["frame"] == {"function": "step", "file": "train.py", "line": 12, "is_own": True}
    [notice] = report["notices"]
    assert "where its function starts" in notice
    [process] = report["processes"]
    assert "failures" not in process and "overhead_ns" not in process
    assert process["calls_from"] == "pytorch" and not process["memory"]["is_complete"]
    [kernel] = process["kernels"]
    assert (kernel["name"], kernel["full_name"]) == ("at::native::gemm", GEMM)
    assert (kernel["count"], kernel["device"]["total_ns"]) == (100, 10_000_000)
    assert process["device_work"]["idle_ns"] == 99 * 100_000
    assert by_name(process["operators"])["aten::mm"] == dict(
        name="aten::mm", kind="operator", count=100, total_ns=2e6, self_ns=1e6, device_ns=1e7
    )
    folded = subprocess.check_output(
        [GPUOBS, "convert", path, "--to", "folded", "-o", "-"], text=True
    )
    stack = "step (train.py:12);forward (torch/nn/modules/linear.py:9);aten::mm;at::native::gemm"
    assert f"{stack} 100" in folded.splitlines()


def test_without_python_a_finding_names_the_operator(folder):
    report = report_of(waiting_loop(has_python=False).write(folder / "loop.json"))
    assert report["findings"][0]["frame"]["function"] == "aten::item"
    assert "with_stack=True" in report["notices"][0]
    assert "--own-code" not in run_report(folder / "loop.json").stdout


@pytest.mark.parametrize("kind", ["Memcpy", "Memset"])
def test_tiny_copies_say_how_idle_the_device_was_and_fills_are_none(folder, kind):
    trace = Profiled()
    for start in range(1000, 21000, 100):
        trace.call(f"cuda{kind}Async", start, 20)
        name = "Memcpy HtoD (Pinned -> Device)" if kind == "Memcpy" else "Memset (Device)"
        trace.work(name, start + 30, 1, f"gpu_{kind.lower()}", bytes=4)
        trace.call("cudaLaunchKernel", start + 25, 5)
        trace.work(GEMM, start + 31, 98, grid=[4096, 1, 1], block=[256, 1, 1])
    findings = report_of(trace.write(folder / "loop.json"))["findings"]
    assert [(each["id"], each["evidence"].split(". ")[-1]) for each in findings] == (
        [("tiny-copies", "The device was idle for 199.0 us.")] if kind == "Memcpy" else []
    )


@pytest.mark.parametrize("place", [("rank 0", 5), (0, 5), (4242, "main")], ids=str)
def test_pids_and_tids_that_are_no_numbers(folder, place):
    trace = waiting_loop()
    for event in trace.events:
        if event["cat"] != "kernel":
            event["pid"], event["tid"] = place
    [process] = report_of(trace.write(folder / "loop.json"))["processes"]
    assert counts(process["calls"]) == dict(cudaLaunchKernel=100, cudaStreamSynchronize=100)
    assert by_name(process["operators"])["aten::mm"]["device_ns"] == 10_000_000


def test_the_bare_array_of_the_profiler_before_kineto(folder):
    where = dict(name="aten::mm", ph="X", ts=10, dur=30)
    events = [where | dict(pid="CPU functions", tid=tid) for tid in (1, 2)]
    events.append(where | dict(pid="CUDA functions", tid=0))
    (folder / "old.json").write_text(json.dumps(events))
    [process] = report_of(folder / "old.json")["processes"]
    assert process["operators"] == [
        dict(name="aten::mm", kind="operator", count=2, total_ns=60_000, self_ns=60_000)
    ]


def test_a_wait_that_ends_before_the_kernel_was_not_for_it(folder):
    trace = waiting_loop(waits_for_last=False)
    # The device is idle for long, so that only the waits' ends can clear the loop.
    trace.call("cudaLaunchKernel", 100_000, 10)
    trace.work(GEMM, 100_020, 10)
    assert ids(report_of(trace.write(folder / "loop.json"))) == []


@pytest.mark.parametrize(
    "runtime, kernel, copy",
    [("cuda_runtime", "kernel", "gpu_memcpy"), ("Runtime", "Kernel", "Memcpy")],
    ids=["new", "old"],
)
def test_layers_copies_and_graphs(folder, runtime, kernel, copy):
    trace = Profiled()
    trace.call("cudaLaunchKernel", 100, 20, runtime)
    trace.slice("cuda_driver", "cuLaunchKernel", 105, 10, correlation=trace.correlation)
    # The device's clock is a little ahead.
    trace.work("_Z5scaleIfEvPT_", 99, 5, kernel)
    trace.call("cuLaunchKernel", 130, 10, "cuda_driver")
    trace.work("triton_poi_0", 150, 5, kernel)
    trace.call("cudaMemcpyAsync", 200, 10, runtime)
    trace.work("Memcpy HtoD (Pinned -> Device)", 215, 5, copy, bytes=4096)
    trace.call("cudaEventRecord", 220, 3, runtime)
    trace.call("cudaStreamBeginCapture", 300, 5, runtime)
    trace.call("cudaLaunchKernel", 310, 5, runtime)
    trace.call("cudaStreamEndCapture", 320, 5, runtime)
    for start in (400, 500):
        trace.call("cudaGraphLaunch", start, 10, runtime)
        for offset, name in enumerate(["a", "b", "a"]):
            trace.work(name, start + 20 + 10 * offset, 5, kernel)
    trace.call("cudaGraphLaunch", 600, 10, runtime)
    [process] = report_of(trace.write(folder / "trace.json"))["processes"]
    assert counts(process["calls"]) == dict(
        cudaLaunchKernel=2, cuLaunchKernel=1, cudaMemcpyAsync=1, cudaGraphLaunch=3
    )
    assert {
        each["name"]: (each["count"], each["replayed"], each["device"]["timed"])
        for each in process["kernels"]
    } == {"scale": (1, 0, 1), "triton_poi_0": (1, 0, 1), "a": (0, 4, 4), "b": (0, 2, 2)}
    assert process["unknown_replays"] == 1
    assert [(each["direction"], each["bytes"]) for each in process["copies"]] == [("HtoD", 4096)]
    assert by_name(process["operators"])["cudaEventRecord"]["total_ns"] == 3000


def test_hip_and_xpu(folder):
    trace = Profiled()
    trace.call("hipExtModuleLaunchKernel", 100, 10, kernel="Cijk_Alik")
    trace.call("hipMemcpyWithStream", 120, 10, bytes="64", kind="2")
    trace.work("Memcpy DtoH (Device -> Host)", 122, 2, "gpu_memcpy", stream=0)
    trace.call("urEnqueueKernelLaunch", 200, 10, "xpu_runtime")
    trace.work("fill_kernel", 215, 5)
    trace.call("urEventWait", 212, 10, "xpu_runtime")
    [process] = report_of(trace.write(folder / "trace.json"))["processes"]
    assert {name: each["count"] for name, each in process["categories"].items()} == dict(
        launch=2, copy=1, sync=1
    )
    assert counts(process["kernels"]) == {"Cijk_Alik": 1, "fill_kernel": 1}
    assert [(each["direction"], each["bytes"]) for each in process["copies"]] == [("DtoH", 64)]


def test_allocations_have_no_size(folder):
    trace = Profiled()
    for start in range(0, 50_000, 1000):
        trace.call("cudaMalloc", start, 300)
        trace.call("cudaFree", start + 500, 300)
    [finding] = report_of(trace.write(folder / "trace.json"))["findings"]
    assert finding["evidence"] == "Memory was freed and allocated again 49 times."


def test_more_calls_than_wait_in_memory(folder):
    [process] = report_of(waiting_loop(25_000, False).write(folder / "long.json"))["processes"]
    assert counts(process["calls"]) == dict(cudaLaunchKernel=25_000, cudaStreamSynchronize=25_000)
    assert counts(process["kernels"]) == {"at::native::gemm": 25_000}
    assert process["device_work"]["idle_ns"] == 24_999 * 100_000


def test_a_baseline_compares_operators(folder):
    before, now = (waiting_loop(steps).write(folder / f"{steps}.json") for steps in (30, 60))
    changes = report_of(now, "--baseline", before)["baseline"]
    assert by_name(changes["operators"])["aten::mm"]["change_ns"] == 30 * 10_000
    assert "30 -> 60" in run_report(now, "--baseline", before).stdout.split("self time")[1]


def rank_trace(folder, rank):
    """Rank 2 comes 20 ms late to each of the same collectives. All have one pid."""
    trace = Profiled(distributedInfo={"rank": rank}, baseTimeNanoseconds=17 * 10**17)
    collective = {"Collective name": "allreduce", "In msg nelems": 1000, "Out msg nelems": 1000}
    collective |= {"Group size": 3, "dtype": "Float", "Process Group Name": "0"}
    for step in range(1000, 1_200_000, 30_000):
        start = step + (20_000 if rank == 2 else 10 * rank)
        trace.slice("python_function", "train.py(30): reduce", start - 5, 70)
        trace.slice("cpu_op", "record_param_comms", start, 50, **collective)
        trace.call("cudaLaunchKernelExC", start + 10, 10)
        trace.work(NCCL, start + 30, step + 21_000 - start, stream=20)
        trace.slice("cpu_op", "record_param_comms", start + 80, 5, **{"Collective name": "wait"})
    return trace.write(folder / f"rank{rank}.json")


@pytest.mark.parametrize("is_merged", [False, True], ids=["apart", "merged"])
def test_the_late_rank(folder, is_merged):
    paths = [rank_trace(folder, rank) for rank in range(3)]
    if is_merged:
        subprocess.run([GPUOBS, "convert", *paths, "-o", folder / "all.pftrace"], check=True)
        paths = [folder / "all.pftrace"]
    report = report_of(*paths)
    [late] = [finding for finding in report["findings"] if finding["id"] == "late-rank"]
    assert len(report["notices"]) == 1
    assert (late["rank"], late["frame"]["function"]) == ("2", "reduce")
    assert sorted(process["labels"]["rank"] for process in report["processes"]) == ["0", "1", "2"]
    for process in report["processes"]:
        [listed] = process["collectives"]
        assert (listed["operation"], listed["count"], listed["bytes"]) == (
            "all_reduce",
            40,
            160_000,
        )
