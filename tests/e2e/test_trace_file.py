"""Compression, limits, and what is left when something goes wrong."""
import os
import shutil
import signal
import time

import pytest

from tools.session import GPUOBS, ROOT, STEPS
from tools.trace_processor import packets, without_zstd

LAUNCH_COUNT = "select count(*) from slice where category = 'launch'"


def convert(session, source, name, *args, status=0):
    session.last_run = session.start(GPUOBS, "convert", source, "-o", name, *args).finish(status)
    return session.folder / name


@pytest.mark.parametrize("compression", ["deflate", "none"])
def test_older_compressions_load_as_they_are(each_method, compression):
    each_method.record(STEPS, "kernel=k", "launch=30000", args=["--compress", compression])
    trace = each_method.trace(as_is=True)
    assert trace.counts("launch") == {"k": 30000}
    assert trace.counts("notice") == {}
    assert (each_method.output.stat().st_size < 30000 * 20) == (compression == "deflate")


def test_interning_starts_afresh_without_losing_anything(session):
    session.record(STEPS, "kernel=k", "vary-grid=150000", "launch=1", args=["--off-cpu", "none"])
    assert without_zstd(session.output.read_bytes()).count(b"launch_loop") == 2
    trace = session.trace()
    grids = "count(distinct extract_arg(arg_set_id, 'debug.grid'))"
    assert trace.rows(f"select count(*), {grids}, min(dur) > 0 from slice where name = 'k'") == [
        (150001, 150000, 1)
    ]
    [last] = trace.slices("s.id = (select max(id) from slice)")
    assert trace.functions(last)[:2] == ["launch_loop", "launch"]


def test_a_viewer_without_zstd_shows_what_to_do(session):
    session.record(STEPS, "launch=1")
    # Such a viewer skips the batches, and newer engines must not get the chance to read them.
    plain = session.folder / "plain.pftrace"
    plain.write_bytes(
        b"".join(
            framed
            for framed, packet in packets(session.output.read_bytes())
            if not packet.startswith(b"\xaa\x08")
        )
    )
    assert session.output.read_bytes().startswith(plain.read_bytes())
    [notice] = session.trace(plain, as_is=True).slices("1")
    assert "Perfetto v58" in notice.name and "gpuobs convert" in notice.name


def test_convert_keeps_every_packet(session):
    session.record(STEPS, "kernel=k", "launch=30000")
    deflate = convert(session, session.output, "deflate.pftrace", "--compress", "deflate")
    plain = convert(session, deflate, "plain.pftrace", "--compress=none")
    again = convert(session, convert(session, plain, "zstd.pftrace"), "again.pftrace")
    assert session.trace(deflate, as_is=True).counts("launch") == {"k": 30000}
    for path in (session.output, again):
        unpacked = without_zstd(path.read_bytes())
        assert unpacked.endswith(plain.read_bytes()) and unpacked.count(b"gpuobs convert") == 1
    assert session.trace(again).value("select end_ts - start_ts from trace_bounds") < 60e9


def test_convert_reads_a_cut_trace_as_far_as_it_goes(session):
    session.record(STEPS, "launch=30000")
    os.truncate(session.output, session.output.stat().st_size // 2)
    rescued = convert(session, session.output, "rescued.pftrace")
    assert "is cut short" in session.last_run.stderr
    assert 0 < session.trace(rescued).value(LAUNCH_COUNT) < 30000


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda trace: b"", "is empty"),
        (lambda trace: b"hello\n", "is not a Perfetto trace"),
        (
            lambda trace: b"\n\nSome text that starts like a packet.\n" * 9,
            "is not a Perfetto trace",
        ),
        (lambda trace: trace + b"junk", "is damaged at byte"),
        (lambda trace: trace.replace(b"\x28\xb5\x2f\xfd", b"oops"), "a batch is corrupt"),
    ],
    ids=["empty", "text", "text-like-a-packet", "junk-after", "bad-batch"],
)
def test_convert_refuses_damage_and_keeps_the_old_output(session, damage, message):
    session.output.write_bytes(damage((ROOT / "tests/data/format-1.pftrace").read_bytes()))
    (session.folder / "out").write_text("precious")
    assert convert(session, session.output, "out", status=1).read_text() == "precious"
    [line] = session.last_run.stderr.splitlines()
    assert message in line
    assert sorted(path.name for path in session.folder.iterdir()) == ["out", "trace.pftrace"]


def test_convert_never_replaces_its_input(session):
    original = shutil.copy(ROOT / "tests/data/format-1.pftrace", session.output)
    convert(session, original, "./trace.pftrace", "--compress", "none", status=1)
    assert "is the input" in session.last_run.stderr


def test_a_stored_trace_of_format_1_still_converts(session):
    stored = ROOT / "tests/data/format-1.pftrace"
    trace = session.trace(convert(session, stored, "out", "--compress", "deflate"), as_is=True)
    assert trace.value("select int_value from metadata where name glob '*gpuobs.format'") == 1
    assert trace.counts("launch") == {"ns::axpy": 3}
    assert len(trace.calls()) == 8
    assert trace.functions(trace.calls()[0])[:2] == ["launch_loop", "launch"]


@pytest.mark.parametrize("compression", ["zstd", "none"])
def test_max_size(session, compression):
    run = session.record(
        STEPS,
        "kernel=k",
        "launch=200000",
        "exit=5",
        status=5,
        args=["--max-size", "64K", "--compress", compression],
    )
    assert 55_000 < session.output.stat().st_size <= 65536
    assert "stopped at --max-size" in run.stderr
    trace = session.trace()
    assert trace.value(LAUNCH_COUNT) == run.number(r"^([\d,]+) calls in")
    assert trace.value("select count(*) from slice where dur < 0") <= 1


def test_a_full_disk_leaves_a_trace_that_opens(session):
    (session.folder / "small").mkdir()
    script = (
        'mount -t tmpfs -o size=200k none small; "$@"; status=$?; '
        "cp small/t.pftrace trace.pftrace; exit $status"
    )
    command = session.gpuobs_command("-o", "small/t.pftrace", "--", STEPS, "launch=400000")
    run = session.start("unshare", "--mount", "sh", "-c", script, "sh", *command).finish(125)
    assert run.stdout == "done\n"
    assert "No space left on device; free some space" in run.stderr
    written = run.number(r"^([\d,]+) calls in") - run.number(r"^not written.* ([\d,]+)")
    assert session.trace().value(LAUNCH_COUNT) == written > 10000


@pytest.mark.parametrize(
    "number, status",
    [(signal.SIGINT, 0), (signal.SIGTERM, 0), (signal.SIGHUP, 0), (signal.SIGKILL, -9)],
)
def test_a_signal_leaves_a_trace_that_opens(session, number, status):
    job = session.start_ready(STEPS, "ready", "kernel=k", "sleep=200", "launch=1000", "ready")
    gpuobs = session.attach(job)
    job.go()
    job.wait_ready()
    time.sleep(2 if number == signal.SIGKILL else 0)
    gpuobs.stop(number, status)
    assert session.trace().rows("select count(*), min(dur) > 0 from slice where name = 'k'") == [
        (1000, 1)
    ]


def test_under_nohup_a_hangup_does_not_end_the_recording(session):
    job = session.start_ready(STEPS, "ready", "kernel=k", "sleep=1000", "launch=1000")
    gpuobs = session.start("nohup", *session.gpuobs_command("--pid", str(job.pid)))
    gpuobs.wait_for_message("^recording")
    gpuobs.popen.send_signal(signal.SIGHUP)
    job.go()
    job.finish()
    gpuobs.finish()
    assert session.trace().value(LAUNCH_COUNT) == 1000


def overflow_ring(session, job):
    """Stops gpuobs while the job runs to its second `ready`, and records the rest normally."""
    gpuobs = session.attach(job, "--ring-size", "256K")
    with gpuobs.stopped():
        job.go()
        job.wait_ready()
    time.sleep(0.3)
    job.go()
    return gpuobs


def test_a_full_ring_is_counted(each_method):
    job = each_method.start_ready(STEPS, "ready", "kernel=k", "runtime=10000", "ready", "launch=10")
    gpuobs = overflow_ring(each_method, job)
    lost = gpuobs.finish().number(r"^lost: ([\d,]+) call")
    assert "raise --ring-size" in gpuobs.stderr

    trace = each_method.trace(may_have_losses=True)
    # Index 5 counts the intervals off the CPU that met the full ring.
    problems = [problem for problem in trace.problems() if problem[1] != 5]
    assert problems == [("traced_buf_trace_writer_packet_loss", 0, lost)]
    calls = trace.calls()
    assert 0 < lost == 40010 - len(calls)
    assert all(call.dur > 0 for call in calls)
    assert [call.name for call in calls[-10:]] == ["k"] * 10
    [gap] = trace.gaps()
    assert gap.name == "not observed: the ring was full"
    assert calls[-11].ts < gap.ts + gap.dur < calls[-10].ts


def test_a_lost_name_does_not_leave_the_old_one(session):
    renames = ["unload", "kernel=filler"] * 400 + ["unload", "kernel=new"]
    job = session.start_ready(
        STEPS, "ready", "kernel=old", "launch=5000", *renames, "ready", "launch=1"
    )
    gpuobs = overflow_ring(session, job)
    assert gpuobs.finish().number(r"^lost: ([\d,]+) returns") > 0
    calls = session.trace(may_have_losses=True).calls()
    assert (calls[0].name, calls[-1].name) == ("old", "cuLaunchKernel")
