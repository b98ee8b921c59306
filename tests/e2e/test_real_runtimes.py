"""Third-party programs and real vendor libraries."""
import re
import shutil
import sys

import pytest

from tools.programs import run as run_tool
from tools.session import BUILD, ROOT, WORKLOADS


def geometry(launches):
    return [(call.name, call.args.get("grid"), call.args.get("block")) for call in launches]


def test_clpeak(each_method):
    run = each_method.record("clpeak", "--kernel-latency")
    assert "Kernel launch latency" in run.stdout
    trace = each_method.trace()
    # Two to warm up, and 20,000 that it times, with a wait after each.
    assert trace.counts("launch") == {"global_bandwidth_v1_local_offset": 20002}
    assert trace.counts("sync") == {"clFinish": 20001}
    assert trace.counts("alloc") == {"clCreateBuffer": 2}
    assert trace.counts("free") == {"clReleaseMemObject": 2}
    assert trace.value("select min(dur) from slice where category in ('launch', 'sync')") > 0
    assert trace.value("select max(depth) from slice") == 0
    assert run.number(r"^([\d,]+) calls in") == 40008
    assert run.number(r"([\d,]+)  global_bandwidth_v1_local_offset") == 20002

    [launch] = trace.slices("s.id = (select max(id) from slice where category = 'launch')")
    assert launch.args["result"] == 0
    assert trace.stack(launch)[0][1].endswith("/clpeak")
    entry_point = int(
        re.search(r"Entry point.* 0x(\w+)", run_tool("readelf", "-h", shutil.which("clpeak")))[1],
        16,
    )
    roots = [trace.frames(call)[-1] for call in trace.calls()]
    whole = sum(
        root.module.endswith("/clpeak") and 0 < root.address - entry_point < 64 for root in roots
    )
    assert whole >= 0.999 * len(roots)


@pytest.mark.parametrize("late", [False, True], ids=["command", "pid"])
def test_pyopencl(each_method, late):
    command = [sys.executable, ROOT / "tests/workloads/pyopencl_job.py"]
    if late:
        job = each_method.start_ready(*command, "--wait")
        each_method.record_rest(job)
    else:
        job = each_method.record(*command)
    trace = each_method.trace()

    launches = trace.calls("launch")
    # `grind` comes from clCreateKernelsInProgram, and leaves its block size to the driver.
    assert geometry(launches) == [("twice", "16,1,1", "64,1,1")] * 10 + [("grind", None, None)]
    assert launches[-1].args["global_size"] == "16,2,1"
    assert {call.args["api"] for call in launches} == {"opencl"}
    source = command[1].read_text().splitlines()
    own_lines = [
        source[frame.line - 1].split("(")[0].strip()
        for call in [*launches, trace.calls("sync")[-1]]
        for frame in trace.frames(call)
        if frame.file == str(command[1])
    ]
    assert own_lines == ["twice"] * 10 + ["grind", "queue.finish"]
    assert [
        (call.name, call.args["direction"], call.args["bytes"], call.args["blocking"])
        for call in trace.calls("copy")
    ] == [("clEnqueueWriteBuffer", "HtoD", 4096, 1), ("clEnqueueReadBuffer", "DtoH", 4096, 1)]
    [allocation], [release] = trace.calls("alloc"), trace.calls("free")
    assert allocation.args["bytes"] == 4096
    assert allocation.args["address"] == release.args["address"] != 0

    wait = next(call for call in trace.calls("sync") if call.name == "clFinish")
    assert wait.args["stream"] == launches[0].args["stream"]
    assert int(job.stdout) / 2 < wait.dur < int(job.stdout)


CUDA_GEOMETRY = [("saxpy", "4,2,1", "64,1,1")] * 3 + [
    ("ops::scale", "1,1,1", "8,4,2"),
    ("saxpy", "5,1,1", "32,1,1"),
    ("saxpy", "6,1,1", "32,1,1"),
    ("saxpy", "7,1,2", "96,1,1"),
    ("cudaLaunchKernel", "9,1,1", "32,1,1"),
]


@pytest.mark.parametrize("linkage", ["static", "shared"])
def test_real_cuda_runtime(each_method, cuda_home, linkage):
    run = each_method.record(WORKLOADS / f"kernels-{linkage}")
    trace = each_method.trace()
    launches = trace.calls("launch")
    assert geometry(launches) == CUDA_GEOMETRY
    assert [call.args["call"] for call in launches[4:7]] == [
        "cudaLaunchKernel",
        "cudaLaunchCooperativeKernel",
        "cudaLaunchKernelExC",
    ]
    assert [call.args["shared_bytes"] for call in launches] == [16, 16, 16, 0, 0, 0, 256, 0]
    assert launches[0].args["kernel"] == "saxpy(float*, int)"
    assert launches[3].args["kernel"] == "void ops::scale<float, 8>(float*)"
    assert "kernel" not in launches[-1].args
    assert {call.args["name_source"] for call in launches[:-1]} == {"creation"}
    assert all(call.dur > 0 for call in launches)
    assert trace.functions(launches[4])[0] == "main"

    [allocation], [copy] = trace.calls("alloc"), trace.calls("copy")
    assert (allocation.args["bytes"], allocation.args["result"]) == (4096, int(run.stdout))
    assert (copy.args["bytes"], copy.args["direction"]) == (4, "DtoH")
    assert trace.counts("sync") == {"cudaDeviceSynchronize": 1}
    assert trace.gaps() == []


def test_cuda_stubs_are_named_by_their_symbols_after_a_late_attach(session, cuda_home):
    session.record_rest(session.start_ready(WORKLOADS / "kernels-per-thread", "wait"))
    launches = session.trace().calls("launch")
    assert geometry(launches)[:-1] == CUDA_GEOMETRY[:-1]
    assert {call.args["name_source"] for call in launches[:-1]} == {"symbol"}
    assert launches[-1].name == "cudaLaunchKernel_ptsz"
    assert {call.args["stream"] for call in launches} == {2}


def test_real_hip_library(each_method):
    run = each_method.record(WORKLOADS / "hip_kernels")
    trace = each_method.trace()
    launches = trace.calls("launch")
    assert geometry(launches) == [("reduce", "10,2,1", "256,1,1")] * 3 + [
        ("fill", "1,1,1", "8,8,1")
    ]
    assert launches[0].args["kernel"] == "reduce(float const*, float*, int)"
    assert (launches[0].args["api"], launches[0].args["shared_bytes"]) == ("hip", 64)
    assert all(call.dur > 0 and trace.functions(call)[0] == "main" for call in launches)
    [allocation] = trace.calls("alloc")
    assert (allocation.args["bytes"], allocation.args["result"]) == (1 << 20, int(run.stdout))
    assert trace.counts("sync") == {"hipDeviceSynchronize": 1}


def test_demo_program(session):
    run = session.record(BUILD / "examples/heat", args=["--compress", "deflate"])
    assert run.stdout.startswith("mean temperature")
    trace = session.trace(as_is=True)
    assert trace.counts("launch") == {"diffuse": 1000, "heat_source": 20}
    assert trace.functions(trace.calls("sync")[0])[:2] == ["advance", "main"]
