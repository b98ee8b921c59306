"""`convert --to pprof`: Go's pprof and Perfetto's SQL must agree on every total."""
import os
import re
import sys
import time
from collections import Counter

from tools.conversions import launch, write_kineto
from tools.cupti import STREAMS, with_cupti
from tools.device_times import TIMED, device_work
from tools.host_side import ON_CPU
from tools.pprof import Profile
from tools.scripts import record_script, record_with_a_full_ring
from tools.session import ROOT, STEPS

TYPES = ["calls/count", "host_time/nanoseconds", "device_time/nanoseconds", "bytes/bytes"]


def device_time_by_name(trace):
    times = Counter()
    for work in device_work(trace):
        times[work.name] += work.dur
    return times


def test_a_real_program_with_device_times(session):
    script = ROOT / "tests/workloads/pyopencl_profiled.py"
    before = time.time()
    session.record(sys.executable, script, args=TIMED, env=os.environ | {"RANK": "3"})
    trace, profile = session.trace(), Profile(session)
    calls = trace.calls()
    assert profile.path.read_bytes()[:2] == b"\x1f\x8b"
    assert [name.removesuffix("[dflt]") for name in profile.types()] == TYPES
    assert profile.total("calls") == len(calls)
    assert profile.total("host_time") == sum(call.dur for call in calls)
    assert profile.total("bytes") == 4 * 6400 * 4
    scale_ns = device_time_by_name(trace)["scale"]
    assert profile.top("device_time") == {"scale": scale_ns}
    assert profile.top("calls", "-tagfocus=kernel=scale") == {"scale": 400}

    # Device time stands at the line that launched the kernel.
    line = 1 + ["kernel(queue" in each for each in script.read_text().splitlines()].index(True)
    assert profile.top("device_time", "-lines", column=2)[f"work {script}:{line}"] == scale_ns
    labels = profile.labels()
    assert labels["pid"] == {str(calls[0].pid)} and labels["rank"] == {"3"}
    assert labels["process"] == set(trace.texts("name", f"from process where pid = {calls[0].pid}"))
    assert labels["host"] == {os.uname().nodename}
    assert time.strftime("Time: %Y", time.localtime(before)) in profile.ask("-raw")


def test_pods_stay_apart(session):
    jobs = [
        session.start_ready(
            STEPS, "ready", "kernel=_Z4axpyIfEvPT_", f"launch={count}", env={"POD_NAME": pod}
        )
        for pod, count in [("train-0", 3), ("train-1", 5)]
    ]
    gpuobs = session.gpuobs("--pid", ",".join(str(job.pid) for job in jobs))
    gpuobs.wait_for_message("^recording")
    for job in jobs:
        job.go()
    gpuobs.finish()
    profile = Profile(session)
    assert profile.top("calls", "-tagfocus=pod=train-0") == {"axpy": 3}
    assert profile.top("calls", "-tagfocus=pod=train-1") == {"axpy": 5}
    assert profile.labels()["kernel"] == {"void axpy<float>(float*)"}
    assert "device_time is unknown" in profile.warnings
    assert "device_time is unknown" in profile.ask("-comments")


def test_a_replay_has_the_device_time_of_its_kernels_and_a_capture_moves_no_bytes(session):
    steps = "init stream=1 capture kernel=a launch=10 upload=16 kernel=b launch=30 instantiate"
    steps += " replay replay upload=100 sync"
    session.record(STREAMS, *steps.split(), args=TIMED, env=os.environ | with_cupti())
    times, profile = device_time_by_name(session.trace()), Profile(session)
    assert profile.total("device_time") == sum(times.values())
    replayed = profile.top("device_time", "-focus=GraphLaunch")
    assert (replayed["a"], replayed["b"]) == (times["a"], times["b"]) and times["a"]
    assert profile.total("bytes") == 100


def test_a_call_inside_another_counts_once(session):
    script = """
        class Id(ctypes.Structure):
            _fields_ = [("words", ctypes.c_uint64 * 16)]
        comm = made(c.ncclCommInitRank, 2, Id(), 0)
        for _ in range(300):
            c.ncclAllReduce(0, 0, 1000, 9, 0, comm, 0x50)
        """
    _, trace = record_script(session, script, "libcuda.so.1", "libnccl.so.2")
    calls, profile = trace.calls(), Profile(session)
    outer = [call for call in calls if call.category != "launch"]
    assert profile.total("calls") == len(calls) > len(outer)
    assert profile.total("host_time") == sum(call.dur for call in outer)
    assert profile.top("bytes", "-tagfocus=category=collective") == {"ncclAllReduce": 300 * 2000}


def test_what_was_not_measured_is_said(session):
    session.record(STEPS, "kernel=k", "launch=7", args=["--entry-only"])
    assert "host_time leaves out 7 calls" in Profile(session).ask("-comments")

    script = """
        ready()
        ready()
        for _ in range(50000):
            c.cuStreamSynchronize(0)
        ready()
        """
    seen = len(record_with_a_full_ring(session, script).calls())
    profile = Profile(session)
    assert profile.total("calls") == seen
    assert f"leave out {50000 - seen:,} events" in profile.ask("-comments")


def test_calls_that_the_budget_hid_are_an_estimate_of_their_own(session):
    job = session.start_ready(STEPS, "ready", "kernel=hot", "spin=1500")
    session.record_rest(job, "--max-overhead", "5%")
    profile = Profile(session)
    assert profile.total("calls") == len(session.trace().calls())
    assert profile.total("calls") < int(re.search(r"launched (\d+)", job.stdout)[1]) / 2
    assert profile.total("unseen_calls") > profile.total("calls")
    assert "overhead budget" in profile.warnings


def test_cpu_samples(session):
    session.record_rest(session.start_ready(ON_CPU, "20"), "--cpu-sample", "1000")
    count = session.trace().value("select count(*) from perf_sample")
    profile = Profile(session)
    assert profile.total("samples") == count > 0
    assert profile.total("cpu") == count * 1_000_000
    assert profile.top("cpu", column=2)["main"] > 0


def test_pytorch_traces_of_two_hosts_with_equal_pids(session):
    paths = [
        write_kineto(
            session.folder / f"{host}.json",
            launch("gemm", 10, 1, duration_us=duration_us) + launch("relu", 30, 2, duration_us=2),
            host_name=host,
        )
        for host, duration_us in [("north", 100), ("south", 300)]
    ]
    profile = Profile(session, *paths)
    assert profile.top("device_time", "-tagfocus=host=north") == {"gemm": 100_000, "relu": 2000}
    assert profile.top("device_time", "-tagfocus=host=south") == {"gemm": 300_000, "relu": 2000}
    assert profile.total("host_time") == 4 * 5000 and profile.labels()["pid"] == {"7"}
