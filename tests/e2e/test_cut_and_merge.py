"""`gpuobs convert` with --range and with several inputs, checked in Perfetto's trace processor."""
import os
import re
import signal
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from conftest import skip_outside_ci
from e2e.test_ranks import Job
from tools import device_trace
from tools.containers import new_id
from tools.conversions import BASE_NS, STORED, converted, launch, run_convert, span, write_kineto
from tools.machine_files import LIBRARIES, Machine, nvidia_gpu
from tools.pprof import Profile
from tools.reports import report_of
from tools.session import IN_NAMESPACE, ROOT, STEPS, Session
from tools.torch_trace import TORCH_PYTHON
from tools.trace_processor import read_varint
from tools.unattended import Folder

pytest_plugins = ["tools.container_fixtures"]

PAST_RANGE = "it goes on after the range"
STRIDE = 10_000_000
MS = 1_000_000
WORK = ["kernel=k", "launch=20", "sync=150", "memory=1", "launch=30", "sync=150", "launch=40"]


def varint(number):
    return bytes((number >> 7 * i & 0x7F) | (0x80 if i < 8 else 0) for i in range(9))


def clock_of(path, host):
    """The start's time and its wall clock, and where the latter is in an uncompressed trace."""
    data = path.read_bytes()
    found = re.search(
        rb"\x40([\x80-\xff]+[\x00-\x7f])\x50\x01.{3,9}%s\x10" % host.encode(), data, re.S
    )
    return read_varint(found[1], 0)[0], read_varint(data, found.end())[0], found.end()


def set_wall_clock(path, host, epoch_ns):
    data, at = path.read_bytes(), clock_of(path, host)[2]
    path.write_bytes(data[:at] + varint(epoch_ns) + data[at + 9 :])


def record_host(session, machine, host):
    session.output = session.folder / f"{host}.pftrace"
    named = ["--uts", "sh", "-c", f'hostname {host} && exec "$@"', "sh"]
    options = ["--compress", "none", "--max-overhead", "none", "--counter-period", "20ms"]
    machine.start_gpuobs(*options, "--", STEPS, *WORK, prefix=[*IN_NAMESPACE, *named]).finish()
    return session.output


@pytest.fixture(scope="module")
def hosts():
    """Equal pids on two hosts. By the wall clock, the second starts in the first one's wait."""
    if not (LIBRARIES / "libnvidia-ml.so.1").exists():
        skip_outside_ci("nvml.h is not installed")
    with tempfile.TemporaryDirectory(prefix="gpuobs-test-") as folder:
        session = Session(Path(folder))
        machine = Machine(session)
        machine.with_nvml()
        paths = []
        for host, clock in (("north", 1980), ("south", 1200)):
            machine.values.write({"init": 0, "count": 1} | nvidia_gpu(0, clock=clock))
            paths.append(record_host(session, machine, host))
        start_ns, epoch_ns, _ = clock_of(paths[0], "north")
        north = session.trace(paths[0])
        lead_ns = north.calls("sync")[0].ts + 100 * MS - start_ns
        set_wall_clock(paths[1], "south", epoch_ns + lead_ns)
        yield SimpleNamespace(
            paths=paths,
            traces=[north, session.trace(paths[1])],
            start_ns=start_ns,
            lead_ns=lead_ns,
            shift_ns=start_ns + lead_ns - clock_of(paths[1], "south")[0],
        )
        session.close()


def outline(calls, shift_ns=0, id_shift=0):
    return [(c.ts + shift_ns, c.dur, c.name, c.pid + id_shift, c.tid + id_shift) for c in calls]


def without_names(report):
    for each in report["traces"]:
        del each["path"]
    return report | {"notices": len(report["notices"])}


def test_a_range_clips_and_marks_what_crosses_its_edges(session, hosts):
    whole = hosts.traces[0]
    first, second = whole.calls("sync")
    from_ns, to_ns = first.ts + 50 * MS, second.ts + 70 * MS
    wanted = f"{from_ns - hosts.start_ns}ns:{to_ns - hosts.start_ns}ns"
    trace = converted(session, hosts.paths[0], "--range", wanted)

    head, *inside, tail = trace.calls()
    assert outline(inside) == outline(c for c in whole.calls() if first.ts < c.ts < second.ts)
    assert trace.counts("launch") == {"k": 30}
    assert (head.ts, head.ts + head.dur) == (from_ns, first.ts + first.dur)
    assert head.args["began_at"] == first.ts and trace.stack(head) == whole.stack(first)
    assert (tail.ts, tail.ts + tail.dur, tail.args["incomplete"]) == (second.ts, to_ns, PAST_RANGE)
    assert "result" not in tail.args
    assert trace.rows("select min(ts), max(ts + dur) from slice") == [(from_ns, to_ns)]
    assert device_trace.counters(trace)[0]["power"][0] == (from_ns, 612.5)
    assert report_of(session.output)["traces"][0]["duration_ns"] == to_ns - from_ns


def test_an_open_range_keeps_everything(session, hosts):
    trace = converted(session, hosts.paths[0], "--range", "0s:")
    assert outline(trace.calls()) == outline(hosts.traces[0].calls())
    assert without_names(report_of(session.output)) == without_names(report_of(hosts.paths[0]))


@pytest.mark.parametrize(
    "text, status, message",
    [
        ("5s", 2, "is not a range"),
        ("5s:2s", 2, "is empty"),
        (":0", 2, "is empty"),
        ("0x:1", 2, "'0x' is not a duration"),
        ("1h:", 1, "lasts only"),
    ],
)
def test_a_range_without_time_is_refused(text, status, message):
    run = run_convert(STORED, "-o", "-", "--range", text, status=status)
    assert message in run.stderr and not run.stdout


def test_a_range_of_the_profilers_json_clips_operators_and_kernels(session):
    events = [
        span("cpu_op", "before", 1000, 50),
        span("user_annotation", "step", 1060, 900),
        span("cpu_op", "aten::mm", 1070, 100),
        *launch("early", 1075, 1),
        *launch("late", 1450, 2),
        span("cpu_op", "after", 1600, 10),
    ]
    source = write_kineto(session.folder / "torch.json", events)
    trace = converted(session, source, "--range", "100us:500us")
    found = {each.name: each for each in trace.slices("s.category is not 'notice'")}
    assert {name: (each.ts // 1000, each.dur // 1000) for name, each in found.items()} == {
        "step": (1100, 400),
        "aten::mm": (1100, 70),
        "early": (1100, 95),
        "cudaLaunchKernel": (1450, 5),
        "late": (1470, 30),
    }
    assert found["step"].args == {"began_at": 1_060_000, "incomplete": PAST_RANGE}
    assert found["aten::mm"].parent_id == found["step"].id


def test_hosts_with_equal_pids_stay_apart_on_the_wall_clock(session, hosts):
    trace = converted(session, *hosts.paths)
    north, south = (each.calls() for each in hosts.traces)
    pid = north[0].pid
    assert south[0].pid == pid
    assert sorted(outline(trace.calls())) == sorted(
        outline(north) + outline(south, hosts.shift_ns, STRIDE)
    )
    assert trace.rows("select pid, name from process where name glob 'steps*' order by pid") == [
        (pid, "steps (north)"),
        (pid + STRIDE, f"steps (south, pid {pid})"),
    ]
    assert {c.args["device"] for c in trace.calls("launch") if c.pid > STRIDE} == {1}
    assert trace.rows(
        "select distinct gpu_id, value / 1000 from counter c join gpu_counter_track t"
        " on t.id = c.track_id where name = 'gpufreq' order by 1"
    ) == [(0, 1980), (1, 1200)]
    unseen = [gap for gap in trace.gaps() if "no input" in gap.name]
    assert (hosts.start_ns, hosts.lead_ns, pid + STRIDE) in [
        (gap.ts, gap.dur, gap.args["pid"]) for gap in unseen
    ]
    assert trace.counts("counter_gap").total() == len(unseen) == 2


def test_the_report_on_a_merge_is_that_on_its_inputs(session, hosts):
    merged, again = session.folder / "merged.pftrace", session.folder / "again.pftrace"
    run_convert(*hosts.paths, "-o", merged)
    run_convert(merged, "-o", again, "--range", ":1h")
    wanted = without_names(report_of(*hosts.paths))
    assert without_names(report_of(merged)) == wanted == without_names(report_of(again))


def test_a_range_counts_from_the_earliest_input(session, hosts):
    length_ns = hosts.lead_ns - 10 * MS
    trace = converted(session, *reversed(hosts.paths), "--range", f":{length_ns}ns")
    assert "south.pftrace lies outside the range" in session.last_run.stderr
    assert trace.value("select max(ts + dur) from slice") == hosts.start_ns + length_ns


def test_the_late_rank_is_found_in_a_merge(session):
    job = Job(session, 1, "waits").record_staggered()
    merged = session.folder / "merged.pftrace"
    run_convert(*job.traces, "-o", merged)
    ranks = report_of(merged)["ranks"]
    assert ranks == report_of(*job.traces)["ranks"] and ranks["communicators"][0]["aligned"]


def test_a_sidecars_files_join_into_the_same_threads(session):
    job = session.start_ready(STEPS, "ready", "kernel=k", "threads=4", "launch=1000", "ready")
    out = Folder(session)
    options = ["--max-size", "200K", "--compress", "none", "--max-overhead", "none"]
    sidecar = out.start_recording("sidecar", *options, job=job)
    job.go()
    job.wait_ready()
    sidecar.stop(signal.SIGTERM)
    assert len(out.files()) > 2
    trace = converted(session, *reversed(out.files()))
    assert "warning" not in session.last_run.stderr
    launches = [call for call in trace.calls("launch") if "began_at" not in call.args]
    assert len(launches) == 9000 and {call.pid for call in launches} == {job.pid}
    assert trace.value("select count(*) from thread where tid > 0") == 5
    assert not [gap for gap in trace.gaps() if "no input" in gap.name and gap.ts > launches[0].ts]


def test_the_pieces_of_a_recording_add_up_to_it_again(session):
    one_cpu = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    steps = "kernel=k fork ready launch=2000 sync=20 leak=1 sync=1"
    gpuobs = session.gpuobs("--", *one_cpu, STEPS, *steps.split())
    tid = gpuobs.wait_ready()
    session.wait_probed(tid)
    gpuobs.go()
    gpuobs.finish()
    recording, whole = session.output, session.trace()
    start_ns = report_of(recording)["traces"][0]["start_ns"]
    [alloc] = whole.calls("alloc")
    runs = f"from thread_state join thread using (utid) where state = 'Running' and tid = {tid}"
    running_ns = whole.value(
        f"select ts + dur / 2 {runs} and ts + dur < {alloc.ts} order by dur desc limit 1"
    )
    edges = ["0s", *(f"{ns - start_ns}ns" for ns in (running_ns, alloc.ts + alloc.dur // 2)), ""]
    pieces = [session.folder / f"{i}.pftrace" for i in range(3)]
    for piece, first, last in zip(pieces, edges, edges[1:]):
        run_convert(recording, "-o", piece, "--range", f"{first}:{last}")

    # The parent sleeps on that CPU across the edge, and must not push the thread off it.
    assert converted(session, *pieces).value(
        f"select count(*) {runs} and dur > 1 and ts between {running_ns} and {running_ns + MS}"
    )
    profile = Profile(session)
    assert (profile.total("calls"), profile.total("bytes")) == (len(whole.calls()), 16)


def test_the_report_says_which_input_of_a_merge_has_warned(session, hosts):
    short = session.folder / "short.pftrace"
    short.write_bytes(hosts.paths[1].read_bytes()[:-3])
    run_convert(hosts.paths[0], short, "-o", session.output)
    [notice] = [each for each in report_of(session.output)["notices"] if "cut short" in each]
    assert f"{short} in {session.output}" in notice


def test_one_hosts_devices_are_told_by_their_uuids(session, hosts):
    machine = Machine(session)
    machine.with_nvml()
    # Like a MIG instance, the first has the address of the earlier recording's device.
    other = nvidia_gpu(0, uuid="GPU-other", clock=900)
    known = nvidia_gpu(1, uuid=nvidia_gpu(0)["0/uuid"], clock=1500)
    machine.values.write({"init": 0, "count": 2} | other | known)
    trace = converted(session, hosts.paths[0], record_host(session, machine, "north"))
    assert trace.rows(
        "select distinct gpu_id, value / 1000 from counter c join gpu_counter_track t"
        " on t.id = c.track_id where name = 'gpufreq' order by 1, 2"
    ) == [(0, 1500), (0, 1980), (1, 900)]


def test_a_merge_has_room_for_256_devices(session):
    def on_host(host, devices):
        events = [each for i in range(devices) for each in launch("k", 10 * i, 1 + i, device=i)]
        return write_kineto(session.folder / f"{host}.json", events, host_name=host)

    trace = converted(session, on_host("a", 200), on_host("b", 56))
    assert (
        trace.value("select count(distinct extract_arg(arg_set_id, 'device')) from gpu_slice")
        == 256
    )
    run = run_convert(on_host("a", 200), on_host("b", 57), "-o", "-", status=1)
    assert "over 256 devices" in run.stderr and not run.stdout


def test_losses_add_up(session):
    paths = []
    for name in ("a", "b"):
        session.output = session.folder / f"{name}.pftrace"
        job = session.start_ready(STEPS, "ready", "launch=10000")
        gpuobs = session.attach(job, "--ring-size", "256K")
        with gpuobs.stopped():
            job.go()
            job.finish()
        paths.append((session.output, gpuobs.finish().number(r"^lost: ([\d,]+) call")))
    trace = converted(session, *dict(paths), may_have_losses=True)
    assert ("traced_buf_trace_writer_packet_loss", 0, sum(dict(paths).values())) in trace.problems()
    assert "after" in session.last_run.stderr and "has ended" in session.last_run.stderr


def test_many_ranks_of_the_profiler_keep_their_devices_and_arrows(session):
    paths = [
        write_kineto(
            session.folder / f"rank{rank}.json",
            [span("cpu_op", "step", 100, 900), *launch(f"kernel{rank}", 200, 1)],
            BASE_NS + rank * 1000,
            distributedInfo={"rank": rank},
        )
        for rank in range(64)
    ]
    trace = converted(session, *paths)
    assert (
        trace.rows(
            """select k.name, k.ts, extract_arg(k.arg_set_id, 'device'), p.pid from gpu_slice k
        join flow on slice_in = k.id join slice l on l.id = slice_out
        join thread_track t on t.id = l.track_id join thread using (utid)
        join process p using (upid) order by k.ts"""
        )
        == [(f"kernel{r}", 220_000 + r * 1000, r, 7 + r * STRIDE) for r in range(64)]
    )


def test_the_profilers_device_is_the_one_that_gpuobs_saw_it_use(session, hosts):
    south, call = hosts.paths[1], hosts.traces[1].calls("launch")[0]
    start_ns, epoch_ns, _ = clock_of(south, "south")
    events = launch("k", (call.ts - start_ns) / 1000, 1, call.pid)
    named = write_kineto(session.folder / "named.json", events, epoch_ns, host_name="south")
    trace = converted(session, *hosts.paths, named)
    assert trace.rows("select ts, extract_arg(arg_set_id, 'device') from gpu_slice") == [
        (call.ts + hosts.shift_ns + 20_000, 1)
    ]
    assert trace.slices("s.category = 'cuda_runtime'")[0].tid == call.tid + STRIDE
    folded = run_convert(session.output, "-o", "-", "--to", "folded")
    assert sum(map(int, re.findall(rb";?k (\d+)$", folded.stdout, re.M))) == 2 * 90
    left_out = "leave out the PyTorch profiler's 1 call"
    assert left_out in folded.stderr and left_out in Profile(session).warnings

    nameless = write_kineto(session.folder / "nameless.json", events, epoch_ns)
    assert "is in both" in run_convert(*hosts.paths, nameless, "-o", os.devnull).stderr


def test_the_profilers_trace_of_another_rank_does_not_join_by_its_pid(session):
    session.record(STEPS, "kernel=k", "launch=5", "sync=20", env=os.environ | {"RANK": "3"})
    recording, call = session.output, session.trace().calls()[0]
    epoch_ns = report_of(recording)["traces"][0]["start_epoch_ns"]
    events = [span("cpu_op", "step", 1000, 5000, call.pid, call.tid)]
    for rank, id_shift in ((3, 0), (11, STRIDE)):
        path = session.folder / "torch.json"
        write_kineto(path, events, epoch_ns, distributedInfo={"rank": rank})
        [step] = converted(session, recording, path).slices("s.category = 'cpu_op'")
        assert step.pid == call.pid + id_shift
        assert ("stays apart" in session.last_run.stderr) == bool(id_shift)


def test_the_profilers_host_may_be_the_pod_or_the_container(session, cgroups):
    id = new_id()
    enter = cgroups.make(f"docker-{id}.scope").enter
    steps = ["ready", "kernel=k", "launch=5", "sync=20"]
    job = session.start_ready(*enter, STEPS, *steps, env=os.environ | {"POD_NAME": "train-0"})
    session.record_rest(job)
    recording = session.output
    epoch_ns = report_of(recording)["traces"][0]["start_epoch_ns"]
    events = [span("cpu_op", "step", 1000, 5000, job.pid, job.pid)]
    for host, id_shift in (("train-0", 0), (id[:12], 0), ("train-1", STRIDE)):
        path = write_kineto(session.folder / "torch.json", events, epoch_ns, host_name=host)
        [step] = converted(session, recording, path).slices("s.category = 'cpu_op'")
        assert step.pid == job.pid + id_shift


def test_an_input_without_a_wall_clock_is_said_to_be(session):
    text = session.folder / "perf.txt"
    text.write_text("job 41 5.000001: 1000 cpu-clock:\n\t1010 main+0x4 (/bin/job)\n\n")
    trace = converted(session, STORED, text)
    assert "perf.txt has no wall clock" in session.last_run.stderr
    assert trace.value("select count(*) from perf_sample") == 1 and len(trace.calls()) == 8
    times = r"^(?:Time|Duration): .*"
    merged = re.findall(times, Profile(session).ask("-raw"), re.M)
    assert merged and merged == re.findall(times, Profile(session, STORED).ask("-raw"), re.M)


def test_opencl_calls_fall_inside_the_real_profilers_annotations(session, monkeypatch):
    if not TORCH_PYTHON.exists():
        skip_outside_ci("PyTorch is not installed")
    monkeypatch.setenv("OCL_ICD_VENDORS", "/etc/OpenCL/vendors")
    profile, recording = session.folder / "torch.json", session.output
    workload = ROOT / "tests/workloads/torch_with_opencl.py"
    job = session.start_ready(TORCH_PYTHON, "-B", workload, profile)
    session.record_rest(job, "--max-overhead", "none")
    trace = converted(session, profile, recording)
    assert "warning" not in session.last_run.stderr

    phases, launches = trace.slices("s.category = 'user_annotation'"), trace.calls("launch")
    assert len(phases) == len(launches) == 8
    for phase, call in zip(phases, launches):
        assert (phase.name, phase.pid, phase.tid) == (call.name, job.pid, call.tid)
        assert phase.ts + MS < call.ts < call.ts + call.dur < phase.ts + phase.dur - MS
    assert trace.value(f"select count(*) from thread where tid = {job.pid}") == 1
    [process] = report_of(session.output)["processes"]
    assert "aten::sum" in str(process) and "clEnqueueNDRangeKernel" in str(process)
    assert any("count twice" in each for each in report_of(profile, recording)["notices"])
