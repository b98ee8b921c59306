"""Calls that began before the attach, and calls that are still open at the end."""
import json
import os

from tools.host_side import scheduler_links
from tools.hung import HUNG_JOB, HUNG_SOURCE, HUNG_THREADS, PYTHON
from tools.hung import gpuobs, marked, stuck_once_hung
from tools.session import wait_until
from tools.unattended import Folder


def attach_to_hung(session, job, calls):
    stuck_once_hung(job.pid, calls=calls)
    recording = session.attach(job, "--compress", "none")
    wait_until(lambda: b"under_way" in session.output.read_bytes(), "the slice")
    return recording


def marks_of(trace):
    return sorted(mark.parent_id for mark in trace.slices("s.category = 'open_at_end'"))


def test_a_wait_from_before_the_attach_ends_at_the_next_call(session):
    job = session.start_ready(PYTHON, HUNG_JOB, "finish")
    recording = attach_to_hung(session, job, 1)
    job.go()
    job.finish()
    recording.finish()
    trace = session.trace()
    first, *later = [call for call in trace.calls("sync") if call.tid == job.pid]
    assert (
        first.name == "clFinish" and first.args["under_way"] == 1 and first.args["api"] == "opencl"
    )
    assert "not seen" in first.args["incomplete"] and "result" not in first.args
    assert 0 < first.dur <= later[0].ts - first.ts
    assert [(call.args["result"], "under_way" in call.args) for call in later[:3]] == [
        (0, False)
    ] * 3
    # Its stack starts where a probe's does.
    assert trace.frames(first)[0] == trace.frames(later[0])[0]
    assert marked("finish") in [(frame.file, frame.line) for frame in trace.frames(first)]
    assert marks_of(trace) == []


def test_calls_that_never_end_stay_open_and_are_marked(session):
    job = session.start_ready(HUNG_THREADS, "spin", "stream", "context", "private")
    recording = attach_to_hung(session, job, 3).stop()
    assert recording.number(r"still running at the end: (\d+)") == 2
    trace = session.trace()
    calls = {call.name: call for call in trace.calls()}
    assert len(trace.calls()) == 2 and marks_of(trace) == sorted(c.id for c in calls.values())
    for name, mark in [("cuStreamSynchronize", "stream"), ("cuCtxSynchronize", "context")]:
        assert calls[name].dur == -1 and calls[name].args["under_way"] == 1
        caller = trace.frames(calls[name])[0]
        assert (caller.file, caller.line) == marked(mark, HUNG_SOURCE)
    assert "findings" in json.loads(gpuobs("report", "--json", session.output).stdout)


def test_a_later_look_ends_the_call_of_a_thread_that_makes_no_other(session):
    job = session.start_ready(HUNG_THREADS, "poll", "once")
    recording = attach_to_hung(session, job, 1)
    job.go()
    wait_until(lambda: b"found elsewhere" in session.output.read_bytes(), "its end")
    assert "still running" not in recording.stop().stderr
    (call,) = session.trace().calls()
    assert call.dur > 0 and "found elsewhere" in call.args["incomplete"]


def test_a_call_that_a_probe_has_seen_is_not_shown_twice(session):
    """It begins as soon as the probes are on, so the first look mostly finds it too."""
    job = session.start_ready(HUNG_THREADS, "late", "sleep", "stream")
    recording = session.attach(job)
    job.go()
    job.wait_ready()
    stuck_once_hung(job.pid)
    recording.stop()
    trace = session.trace()
    (call,) = trace.calls()
    assert call.dur == -1 and "under_way" not in call.args and marks_of(trace) == [call.id]


def test_other_apis_are_left_out(session):
    job = session.start_ready(HUNG_THREADS, "sleep", "stream")
    stuck_once_hung(job.pid)
    session.gpuobs("--pid", str(job.pid), "--apis", "opencl", "-d", "300ms").finish()
    assert session.trace().calls() == []


def test_a_stop_during_a_slow_look_leaves_no_thread_behind(session):
    job = session.start_ready(HUNG_THREADS, "sleep", *["stream"] * 1500)
    out = Folder(session)
    sidecar = out.start_recording("sidecar", job=job)
    out.off.touch()
    out.wait_for("off")
    wait_until(lambda: len(os.listdir(f"/proc/{sidecar.pid}/task")) == 1, "its threads' end")
    out.off.unlink()
    sidecar.wait_for_message("(?s)switched off.*^recording")
    sidecar.stop()


def test_a_sidecar_does_not_take_a_hung_job_for_idle(session):
    job = session.start_ready(HUNG_THREADS, "sleep", "stream")
    stuck_once_hung(job.pid)
    out = Folder(session)
    sidecar = out.start_recording("sidecar", job=job)
    wait_until(lambda: scheduler_links(sidecar.pid), "its threads to be followed")
    sidecar.stop()
    trace = out.trace(*out.files())
    assert [call.args["under_way"] for call in trace.calls()] == [1]
    # The first checkpoint comes after 0.5 s, and each doze would add a second.
    assert trace.value("select max(dur) from slice where category = 'host_gap'") < 1.9e9


def test_a_sample_of_a_hung_job_shows_its_call(session):
    job = session.start_ready(HUNG_THREADS, "sleep", "stream")
    stuck_once_hung(job.pid)
    folder = session.folder / "samples"
    off = session.folder / "off"
    gpuobs("sample", "--pid", job.pid, "--dir", folder, "--off-file", off, "-d", "1.5s")
    (path,) = folder.glob("*.pftrace")
    (call,) = session.trace(path).calls()
    assert call.name == "cuStreamSynchronize" and call.args["under_way"] == 1
