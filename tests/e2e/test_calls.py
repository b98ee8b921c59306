"""What a slice holds, on the CUDA stand-ins."""
import os
from collections import Counter

import pytest

from tools.session import STEPS


def test_arguments_results_and_durations(each_method):
    each_method.record(
        STEPS, "kernel=_ZN2ns4axpyIdEEvPT_i", "launch=100", "memory=4096", "sync=200"
    )
    trace = each_method.trace()
    launches = trace.calls("launch")
    assert len(launches) == 100
    for launch in launches:
        assert launch.name == "ns::axpy" and launch.dur > 0
        assert launch.args == {
            "call": "cuLaunchKernel",
            "api": "cuda",
            "result": 0,
            "name_source": "creation",
            "kernel": "void ns::axpy<double>(double*, int)",
            "grid": "4,2,1",
            "block": "128,1,1",
            "shared_bytes": 48,
            "stream": 0x50,
        }

    good, failed, copy, free, wait = trace.calls()[100:]
    common = {"api": "cuda", "result": 0}
    assert good.args == common | {"call": "cuMemAlloc_v2", "bytes": 4096, "address": 0x7000000000}
    assert failed.args == common | {
        "call": "cuMemAlloc_v2",
        "bytes": 8 << 30,
        "result": 2,
        "result_name": "CUDA_ERROR_OUT_OF_MEMORY",
    }
    assert copy.args == common | {"call": "cuMemcpyHtoD_v2", "bytes": 4096, "direction": "HtoD"}
    assert free.args == common | {"call": "cuMemFree_v2", "address": 0x7000000000}
    assert [call.category for call in (good, copy, free, wait)] == ["alloc", "copy", "free", "sync"]
    assert wait.dur >= 200e6 > sum(launch.dur for launch in launches)
    assert trace.gaps() == []


def test_two_layers_make_one_slice(each_method):
    each_method.record(STEPS, "kernel=inner", "runtime=50", "launch=1")
    trace = each_method.trace()
    *merged, direct = trace.calls("launch")
    # The runtime's call gives the function, and only the driver's knows the kernel or direction.
    assert [
        (call.name, call.args["call"], call.args["grid"], call.args["stream"]) for call in merged
    ] == [("inner", "cudaLaunchKernel", "5,6,7", 0x60)] * 50
    assert direct.args["call"] == "cuLaunchKernel"
    copies = trace.calls("copy")
    assert [(call.name, call.args["direction"], call.args["bytes"]) for call in copies] == [
        ("cudaMemcpy", "HtoD", 512)
    ] * 50
    assert trace.functions(merged[0])[0] == "runtime_calls"

    # The wait inside a copy is other work; the wait that the runtime passes on is not.
    waits = trace.calls("sync")
    assert [(call.name, call.parent_id) for call in waits] == [
        pair
        for copy in copies
        for pair in (("cuStreamSynchronize", copy.id), ("cudaStreamSynchronize", None))
    ]
    assert all(call.dur > 0 and call.args["result"] == 0 for call in merged + copies + waits)


def test_entry_only_makes_instants_and_still_merges(each_method):
    each_method.record(
        STEPS, "kernel=k", "runtime=20", "launch=5", "sync=20", args=["--entry-only"]
    )
    calls = each_method.trace().calls()
    assert Counter(call.name for call in calls) == {
        "cudaLaunchKernel": 20,
        "cudaMemcpy": 20,
        "cudaStreamSynchronize": 20,
        "cuLaunchKernel": 5,
        "cuStreamSynchronize": 21,
    }
    assert all(call.dur == 0 and "result" not in call.args for call in calls)
    assert {call.args["direction"] for call in calls if call.category == "copy"} == {"HtoD"}


def test_entry_only_merges_under_the_return_probes_of_another_tool(session):
    job = session.start_ready(STEPS, "ready", "kernel=k", "runtime=20")
    other = session.attach(job, "-o", os.devnull)
    session.record_rest(job, "--entry-only")
    other.finish()
    assert session.trace().counts("launch") == {"cudaLaunchKernel": 20}


def test_stacks_none(session):
    session.record(STEPS, "launch=3", args=["--stacks", "none"])
    trace = session.trace()
    assert trace.counts("launch") == {"cuLaunchKernel": 3}
    assert trace.value("select count(*) from stack_profile_frame") == 0


def test_many_threads_on_one_cpu_keep_their_own_calls(each_method):
    cpu = str(min(os.sched_getaffinity(0)))
    each_method.record("taskset", "-c", cpu, STEPS, "kernel=k", "threads=32")
    assert (
        each_method.trace().rows(
            """
        select t.name, extract_arg(s.arg_set_id, 'debug.grid'), count(*), min(dur) > 0, max(depth)
        from slice s join thread_track tt on tt.id = s.track_id join thread t using (utid)
        where s.name = 'k' group by 1, 2 order by t.tid"""
        )
        == [(f"worker{index}", f"{index},2,1", 2000, 1, 0) for index in range(32)]
    )


def test_every_call_keeps_its_return_when_a_thread_pauses_or_exits(each_method):
    # A return travels with the thread's next call, and the last of each burst has none.
    burst = ["spin=60", "runtime=3", "sleep=60"]
    run = each_method.record(
        STEPS, "kernel=k", *burst * 3, "sync=30", "sleep=300", "launch=1", args=["--stacks", "none"]
    )
    launches = sum(int(line.split()[1]) for line in run.stdout.splitlines()[:3]) + 9 + 1
    trace = each_method.trace()
    assert (
        trace.rows(
            """
        select count(*), count(extract_arg(arg_set_id, 'debug.result')), min(dur) > 0, max(depth)
        from slice where name = 'k'"""
        )
        == [(launches, launches, 1, 0)]
    )
    assert {call.args["direction"] for call in trace.calls("copy")} == {"HtoD"}
    wait, last = trace.slices(
        "s.category != 'off_cpu' and s.ts >= (select max(ts) from slice where category = 'sync')"
    )
    assert wait.dur >= 30e6 and last.ts - (wait.ts + wait.dur) >= 300e6


def test_names_follow_their_handles(each_method):
    each_method.record(
        STEPS,
        "kernel=first",
        "launch=1",
        "unload",
        "kernel=second",
        "launch=1",
        "unload",
        "enumerate",
        "launch=1",
        "library-kernel=third",
        "launch=1",
        "cold-kernel",
        "launch=1",
        "unload",
        "wild-kernel",
        "launch=1",
    )
    assert [call.name for call in each_method.trace().calls()] == [
        "first",
        "second",
        "cuLaunchKernel",
        "third",
        "cold_kernel",
        "cuLaunchKernel",
    ]


def test_a_kernel_made_before_the_attach_is_unknown(session):
    run = session.record_rest(session.start_ready(STEPS, "kernel=early", "ready", "launch=3"))
    assert [(call.name, "kernel" in call.args) for call in session.trace().calls()] == [
        ("cuLaunchKernel", False)
    ] * 3
    assert run.number(r"(\d+)  \(name unknown\)") == 3


@pytest.mark.parametrize(
    "name, shown",
    [
        (b'say "hi"\\\n,second line', 'say "hi"\\\n,second line'),
        (b"\x1b]0;title\x07\x1b[2J\xc2\x9b1m", "\x1b]0;title\x07\x1b[2J\u009b1m"),
        (b"bad\xff\xc0\x80 k\xc3\xa4se \xe2\x82", r"bad\xff\xc0\x80 käse \xe2\x82"),
        (b"%s%n" * 2560, "%s%n" * 2560),
        (b"x" * 255, "x" * 255),
        (b"y" * 20000, "y" * 16383 + "..."),
    ],
    ids=["quotes", "escapes", "bad-utf8", "10KB", "255-bytes", "over-the-limit"],
)
def test_odd_names_stay_text(session, name, shown):
    run = session.record(STEPS, b"rename=" + name[:9], b"kernel=" + name, "launch=2")
    trace = session.trace()
    assert [(call.name, call.args["kernel"]) for call in trace.calls()] == [(shown, shown)] * 2
    assert trace.texts("name", "from thread where name is not null")[-1][:3] == shown[:3]
    lines = run.stderr.split("\n")
    assert all(line.isprintable() and len(line) < 250 for line in lines)
    assert lines[lines.index("top kernels, by launches:") + 2].startswith("lost")


def test_a_call_that_never_returns_stays_open(session):
    job = session.start_ready(STEPS, "ready", "hang")
    gpuobs = session.attach(job)
    job.go()
    job.wait_ready()
    assert "still running at the end: 1" in gpuobs.stop().stderr
    job.go()
    assert job.finish().stdout == "done\n"
    trace = session.trace()
    [wait] = trace.calls()
    assert (wait.name, wait.dur, "result" in wait.args) == ("cuStreamSynchronize", -1, False)
    assert trace.value("select end_ts from trace_bounds") > wait.ts


def test_a_call_ends_with_its_killed_thread(session):
    job = session.start_ready(STEPS, "ready", "hang")
    gpuobs = session.attach(job)
    job.go()
    job.wait_ready()
    job.stop(9, status=-9)
    gpuobs.finish()
    [wait] = session.trace().calls()
    assert wait.dur > 0 and "result" not in wait.args
    assert wait.args["incomplete"] == "its thread ended first"
