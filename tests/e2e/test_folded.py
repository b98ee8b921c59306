"""`gpuobs convert --to folded`, against what Perfetto reads from the same trace."""
import os
import random
import sys
from collections import Counter

import pytest

from tools.programs import build
from tools.session import DRIVER, GPUOBS, ROOT, STEPS


def fold(session, trace, status=0):
    output = session.folder / "out.folded"
    run = session.start(GPUOBS, "convert", trace, "-o", output, "--to", "folded").finish(status)
    assert output.exists() == (run.popen.returncode == 0)
    run.lines = output.read_text().splitlines() if output.exists() else []
    output.unlink(missing_ok=True)
    return run


def lines_by_perfetto(trace):
    def text(frame):
        if frame.is_python:
            return f"{frame.function} ({frame.file}:{frame.line})"
        return frame.function or f"{os.path.basename(frame.module)}+{frame.address:#x}"

    stacks = Counter(
        ";".join(
            part.replace(";", ":") for part in [*map(text, trace.frames(call)[::-1]), call.name]
        )
        for call in trace.calls()
    )
    return [f"{stack} {stacks[stack]}" for stack in sorted(stacks, key=str.encode)]


@pytest.mark.parametrize("compression", ["zstd", "deflate", "none"])
def test_kernels_and_calls_are_the_leaves(session, compression):
    steps = ["kernel=k", "launch=5", "kernel=a;b", "launch=2", "runtime=3", "launch-inside=1"]
    session.record(STEPS, *steps, args=["--compress", compression])
    lines = fold(session, session.output).lines
    assert lines == lines_by_perfetto(session.trace())
    assert all(line.startswith("_start;") for line in lines)
    assert sum(line.endswith(";main;run_rest;launch;launch_loop;k 5") for line in lines) == 1


def test_python_frames_threads_and_unnamed_frames(session):
    script = ROOT / "tests/workloads/python_stacks.py"
    cases = ["ready", "through_c", "threads", "names", "too_deep"]
    session.record_rest(session.start_ready(sys.executable, script, DRIVER, *cases))
    lines = fold(session, session.output).lines
    assert lines == lines_by_perfetto(session.trace())
    assert any(f";compare ({script}:" in line for line in lines)


def test_cut_stacks_and_calls_without_one_are_counted(session):
    program = build(session.folder / "program", "native_stacks.c")
    session.record(program, "no_frame_pointer=100", args=["--stacks", "1/2"])
    with_stack, without = (line.rsplit(" ", 1) for line in fold(session, session.output).lines)
    assert with_stack[0].startswith("[cut: no unwind data") and without[0] == "cuMemAlloc_v2"
    assert int(with_stack[1]) + int(without[1]) == 100


def test_a_name_cannot_break_a_line(session):
    session.record(STEPS, "kernel=two\nlines", "launch=1", args=["--stacks", "none"])
    assert fold(session, session.output).lines == ["two\\x0alines 1"]


def test_a_stored_trace_of_format_1(session):
    stored = session.folder / "stored.pftrace"
    stored.write_bytes((ROOT / "tests/data/format-1.pftrace").read_bytes())
    assert fold(session, stored).lines == lines_by_perfetto(session.trace(stored))


def test_what_is_missing_is_said(session):
    session.record("true")
    assert "has no calls" in fold(session, session.output).stderr

    job = session.start_ready(STEPS, "ready", "launch=10000")
    gpuobs = session.attach(job, "--ring-size", "256K")
    with gpuobs.stopped():
        job.go()
        job.finish()
    lost = gpuobs.finish().number(r"^lost: ([\d,]+) call")
    assert fold(session, session.output).number(r"leave out ([\d,]+) calls") == lost


@pytest.mark.parametrize(
    "content, message",
    [
        (b"", "is empty"),
        (b"a;b 1\n", "not a Perfetto trace"),
        (b"\n\x02P\x01", "that gpuobs recorded"),
    ],
)
def test_other_input_is_refused(session, content, message):
    session.output.write_bytes(content)
    assert message in fold(session, session.output, status=1).stderr


def test_a_damaged_trace_is_read_or_refused(session):
    session.record(STEPS, "kernel=k", "launch=5", "runtime=2", args=["--compress", "none"])
    whole, chance = session.output.read_bytes(), random.Random(1)
    statuses = Counter()
    for _ in range(300):
        damaged = bytearray(whole[: chance.choice([len(whole), chance.randrange(len(whole))]) + 1])
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        session.output.write_bytes(damaged)
        statuses[fold(session, session.output, status=None).popen.returncode] += 1
    assert set(statuses) == {0, 1}
