"""NVTX through the agent, with NVIDIA's real headers and libraries."""
import os
import sys
import time

import pytest

from conftest import skip_outside_ci
from e2e.test_ranges import nvtx, tree  # noqa: F401
from tools.device_times import TIMED, device_gaps, gap_reasons, with_agent
from tools.programs import STANDINS
from tools.session import IN_NAMESPACE, ROOT, WORKLOADS

NVTX_STEPS = WORKLOADS / "nvtx_steps"
EACH = [
    ("step", False),
    ("forward", "step"),
    ("cuStreamSynchronize", "forward"),
    ("café", "step"),
    ("with attributes", "café"),
    ("mark", "with attributes"),
    ("wide mark", "café"),
    ("wide attributes", "step"),
    ("読む 🚀", "step"),
    *[(name, False) for name in ("first", "second", "third", "fourth")],
]


@pytest.fixture(autouse=True)
def needs_headers():
    if not NVTX_STEPS.exists():
        skip_outside_ci("NVTX's headers are not installed")


def names(trace):
    return [each.name for each in trace.calls("range")]


@pytest.mark.parametrize("late", [False, True], ids=["command", "pid"])
def test_every_call(session, late):
    if late:
        job = session.start_ready(NVTX_STEPS, "register", "ready", "each", env=with_agent())
        session.record_rest(job, *TIMED)
    else:
        job = session.record(NVTX_STEPS, "register", "each", args=TIMED)
    assert job.stdout == session.start(NVTX_STEPS, "register", "each").finish().stdout
    trace = session.trace()
    assert tree(trace) == EACH
    ranges = {each.name: each for each in trace.calls("range")}
    assert {
        name: each.args["domain"] for name, each in ranges.items() if "domain" in each.args
    } == {
        "forward": "model",
        "third": "model",
        "読む 🚀": "données",
    }
    started = [ranges[name] for name in ("first", "third", "fourth", "second")]
    assert sorted(started, key=lambda each: each.ts + each.dur) == started
    assert {each.track for each in started} == {"ranges"}


def test_the_users_own_tool_gets_its_calls(session):
    environment = os.environ | {"NVTX_INJECTION64_PATH": str(STANDINS / "libnvtx_tool.so")}
    alone = session.start(NVTX_STEPS, "register", "each", env=environment).finish().stdout
    assert "tool: push forward in 1" in alone and "depth 0" in alone and "trainer" in alone
    assert (
        session.record(NVTX_STEPS, "register", "each", args=TIMED, env=environment).stdout == alone
    )
    # That tool registers no wide text, so the program has no handle for it.
    assert tree(session.trace()) == [
        ("nvtxMark", "step") if name == "読む 🚀" else (name, parent) for name, parent in EACH
    ]


def test_bad_arguments(session):
    session.record(NVTX_STEPS, "wrong", args=TIMED)
    assert names(session.trace()) == ["nvtxMark"] * 3 + ["caf\\xe9", "y" * 1024 + "..."]


def test_apis_can_leave_it_out(session):
    session.record(NVTX_STEPS, "register", "each", args=[*TIMED, "--apis", "cuda"])
    assert tree(session.trace()) == [("cuStreamSynchronize", False)]


def test_a_range_from_before_the_attach_is_left_out(session):
    steps = ["push=old", "ready", "push=new", "pop", "pop", "push=open"]
    session.record_rest(session.start_ready(NVTX_STEPS, *steps, env=with_agent()), *TIMED)
    assert tree(session.trace()) == [("new", False), ("open", False, "its thread ended first")]


def test_ranges_that_end_on_another_thread(session):
    session.record(NVTX_STEPS, "across=300", args=TIMED)
    trace = session.trace()
    for each, wait in zip(trace.calls("range"), trace.calls("sync"), strict=True):
        assert "incomplete" not in each.args and 0 < each.dur < wait.ts - each.ts


@pytest.mark.parametrize(
    "steps", [["fork", "ready"], ["ready", "fork"]], ids=["before the attach", "after"]
)
def test_a_forked_worker_of_a_service(session, steps):
    job = session.start_ready(NVTX_STEPS, "register", *steps, "mark=x", "ready", env=with_agent())
    gpuobs = session.attach(job, *TIMED)
    job.go()
    child = job.wait_ready()
    time.sleep(0.5)
    gpuobs.stop()
    trace = session.trace()
    assert [(each.name, each.pid) for each in trace.calls("range")] == [("x", child)]
    assert gap_reasons(trace) == []


def test_a_services_child_that_ends_at_once_has_its_range_or_a_gap(session):
    steps = ["register", "ready", *["child=child"] * 10]
    session.record_rest(session.start_ready(NVTX_STEPS, *steps, env=with_agent()), *TIMED)
    trace = session.trace()
    pids = {each.pid for each in trace.calls("range")}
    assert len(pids | {gap.args["pid"] for gap in device_gaps(trace)}) == 10


def test_a_range_just_before_an_exec_is_recorded_or_in_a_gap(session):
    session.record(NVTX_STEPS, "register", "fork", "mark=forked", "exec", args=TIMED)
    trace = session.trace()
    assert (names(trace), gap_reasons(trace)) in (
        (["forked", "next"], []),
        (["next"], ["records of the agent were lost"]),
    )


def test_children_that_end_at_once(session):
    session.record(NVTX_STEPS, "mark=parent", *["child=child"] * 20, "mark=parent", args=TIMED)
    marks = session.trace().calls("range")
    assert [each.name for each in marks] == ["parent", *["child"] * 20, "parent"]
    assert len({each.pid for each in marks}) == 21 and all(m.pid == m.tid for m in marks)


@pytest.mark.parametrize("prefix", [[], IN_NAMESPACE], ids=["same", "nested"])
def test_a_thread_that_meets_no_probe(session, prefix):
    steps = ["register", "ready", "thread=loader"]
    job = session.start_ready(*prefix, NVTX_STEPS, *steps, env=with_agent())
    gpuobs = session.attach(job, *TIMED)
    job.go()
    job.wait_ready()
    time.sleep(0.6)
    job.go()
    gpuobs.finish()
    trace = session.trace()
    [mark] = trace.calls("range")
    assert mark.tid != mark.pid and mark.pid >= job.pid
    assert trace.texts("name", f"from thread where tid = {mark.tid}") == ["loader"]


def test_a_full_ring_never_holds_the_program_up_and_is_counted(session):
    steps = ["push=before", "ready", "push=cut", "flood=300000", "pop", "ready", "mark=after"]
    job = session.start_ready(NVTX_STEPS, *steps, env=with_agent())
    gpuobs = session.attach(job, *TIMED)
    with gpuobs.stopped():
        job.go()
        job.wait_ready()
    time.sleep(1)
    job.go()
    lost = gpuobs.finish().number(r"^lost: ([\d,]+) records of the agent")
    trace = session.trace(may_have_losses=True)
    assert trace.counts("range") == {"cut": 1, "flood": 300000 - (lost - 1), "after": 1}
    assert trace.problems() == [("traced_buf_trace_writer_packet_loss", 4, lost)]
    assert "records of the agent were lost" in gap_reasons(trace)
    [cut] = trace.slices("s.name = 'cut'")
    assert cut.args["incomplete"] == "records were lost"


@pytest.mark.parametrize("args", [[], ["--entry-only"]], ids=["timed", "entry-only"])
def test_a_shared_library_that_is_probed_too_gives_each_range_once(
    session, nvtx, args  # noqa: F811
):
    script = session.folder / "script.py"
    script.write_text(
        """
c.nvtxMarkA("early")
ready()
c.nvtxRangePushA("outer")
c.nvtxRangePushA("inner")
launch("a")
c.nvtxRangePop()
c.nvtxMarkA("mark")
c.nvtxRangePop()
first, second = c.nvtxRangeStartA("one"), c.nvtxRangeStartA("two")
c.nvtxRangeEnd(first)
c.nvtxRangeEnd(second)
"""
    )
    runner = [sys.executable, ROOT / "tests/workloads/gpu_script.py", script]
    job = session.start_ready(*runner, *(STANDINS / name for name in nvtx), env=with_agent())
    session.record_rest(job, *TIMED, *args)
    assert [each for each in tree(session.trace()) if each[1] != "inner"] == [
        ("outer", False),
        ("inner", "outer"),
        ("mark", "outer"),
        ("one", False),
        ("two", False),
    ]
