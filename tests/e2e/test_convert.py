"""`gpuobs convert` as a command: how it tells formats, and how its output comes to be."""
import gzip
import json
import os
import pty
import resource
import signal
import subprocess

import pytest

from tools.conversions import STORED, converted, launch, run_convert, span, write_kineto
from tools.reports import report_of, run_report
from tools.session import GPUOBS, wait_until

PERF_TEXT = b"".join(
    b"job 41 5.%06d: 1000 cpu-clock:\n\t1010 %s+0x4 (/bin/job)\n\t2020 main+0x8 (/bin/job)\n\n"
    % (number, name)
    for number, name in enumerate([b"parse", b"solve", b"solve"])
)


def zstd(data, *options):
    return subprocess.check_output(["zstd", "-qc", *options], input=data)


def in_halves(pack):
    return lambda data: pack(data[: len(data) // 2]) + pack(data[len(data) // 2 :])


def folded(data):
    return run_convert("-", "-o", "-", "--to", "folded", input=data)


@pytest.fixture
def kineto(folder):
    events = [span("cpu_op", "aten::mm", 10, 500), *launch("gemm", 20, 1), *launch("gemm", 200, 2)]
    return write_kineto(folder / "torch.bin", events)


@pytest.mark.parametrize(
    "pack", [gzip.compress, zstd, in_halves(gzip.compress), in_halves(zstd)], ids=range(4)
)
def test_each_format_is_told_by_its_content_however_it_is_packed(kineto, pack):
    assert b";ns::axpy 3\n" in folded(pack(STORED.read_bytes())).stdout
    assert folded(pack(kineto.read_bytes())).stdout == b"aten::mm;gemm 2\n"
    assert folded(pack(PERF_TEXT)).stdout == b"main;parse 1\nmain;solve 2\n"


@pytest.mark.parametrize("pack", [gzip.compress, zstd], ids=["gzip", "zstd"])
def test_a_large_packed_file_is_read_whole_or_as_far_as_it_goes(folder, pack):
    calls = [span("cuda_runtime", "cudaMalloc", 10 * i, 5) for i in range(30_000)]
    path = write_kineto(folder / "torch.json", calls)
    packed = pack(path.read_bytes())

    def count(data):
        path.write_bytes(data)
        run = run_convert(path, "-o", "-", "--to", "folded")
        return int(run.stdout.split()[-1]), run.stderr

    assert count(packed + bytes(100)) == (30_000, "")
    calls, warnings = count(packed[: len(packed) // 2])
    assert 10_000 < calls < 20_000 and f"breaks off at byte {len(packed) // 2}" in warnings
    assert any("breaks off" in notice for notice in report_of(path)["notices"])
    calls, warnings = count(packed + b"something else")
    assert calls == 30_000 and "is damaged at byte" in warnings


@pytest.mark.parametrize(
    "content, message",
    [
        (b"PERFILE2" + bytes(99), "pipe `perf script"),
        (b"SQLite format 3\0", "an SQLite database"),
        (b"NVIDIA Tegra Profiler Report 2", "Nsight Systems"),
        (b"main;train 12\n", "folded stacks"),
        (b"\xfd7zXZ\0", "xz -dc"),
        (b'{"format": "gpuobs-stuck"}', "is for `gpuobs report`"),
        (b"\x28\xb5\x2f\xfd\x00\xa0" + bytes(9), "a window of over 128 MiB"),
        (gzip.compress(b""), "is empty"),
    ],
    ids=["perf", "sqlite", "nsys", "folded", "xz", "stuck", "window", "nothing"],
)
def test_what_cannot_be_read_is_named(content, message):
    run = run_convert("-", "-o", "-", input=content, status=1)
    [line] = run.stderr.splitlines()
    assert message in line and not run.stdout


def test_the_extension_chooses_the_format_unless_to_does(folder):
    def output(name, *args):
        run_convert(STORED, "-o", folder / name, *args)
        return (folder / name).read_bytes()

    text = output("a.json")
    assert any(event["name"] == "cuLaunchKernel" for event in json.loads(text)["traceEvents"])
    assert gzip.decompress(output("a.json.gz")) == text == output("a.txt", "--to", "kineto")
    assert subprocess.check_output(["zstd", "-dc"], input=output("a.JSON.zst")) == text
    assert b"ns::axpy 3\n" in output("a.folded")
    assert output("a.pb.gz") == output("a.pprof")
    assert "a pprof profile" in run_convert(folder / "a.pprof", "-o", "-", status=1).stderr
    trace = output("a.pftrace")
    assert trace == output("a.pb") == output("a.out") == output("b.json", "--to", "pftrace")
    assert trace == run_convert(STORED, "-o", "-").stdout
    assert trace == output("c.json", "--compress=zstd") == output("c.pprof", "--compress=zstd")
    assert output("a.gz", "--to=folded", "--compress=none") == output("a.folded")


def test_report_tells_the_profilers_json_from_stucks_whatever_comes_first(kineto):
    content = {"devices": ["mine"], "format": "mine"} | json.loads(kineto.read_text())
    kineto.write_text("\n" + json.dumps(content).replace("aten::mm", "aten::\tmm"))
    report = json.loads(run_report("--json", "-", input=kineto.read_text()).stdout)
    assert [process["pid"] for process in report["processes"]] == [7]
    assert any("control character" in notice for notice in report["notices"])
    kineto.write_text(json.dumps({"processes": [{"traceEvents": 1}], "format": "gpuobs-stuck"}))
    assert "is missing or invalid" in run_report(kineto, status=1).stderr


def test_no_input_is_replaced_by_any_name(folder, kineto):
    before = kineto.read_bytes()
    os.link(kineto, folder / "hard")
    (folder / "soft").symlink_to(kineto)
    for args in [(STORED, kineto, "-o", folder / "hard"), (folder / "soft", "-o", kineto)]:
        assert "is the input" in run_convert(*args, status=1).stderr
    with kineto.open("r+b") as file:
        assert "is the input" in run_convert("-", "-o", kineto, stdin=file, status=1).stderr
        assert "is the input" in run_convert(kineto, "-o", "-", stdout=file, status=1).stderr
    assert "given twice" in run_convert(kineto, folder / "hard", "-o", "-", status=1).stderr
    assert kineto.read_bytes() == before


@pytest.mark.parametrize("to", ["pftrace", "kineto", "folded", "pprof"])
def test_a_full_disk_leaves_the_old_output(folder, to):
    (folder / "out").write_text("precious")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    run = run_convert(STORED, "-o", folder / "out", "--to", to, preexec_fn=limit, status=1)
    assert "File too large" in run.stderr
    assert [path.read_text() for path in folder.iterdir()] == ["precious"]


def test_standard_output_gets_all_or_nothing():
    damaged = STORED.read_bytes() + b"junk"
    assert not run_convert("-", "-o", "-", "--to", "kineto", input=damaged, status=1).stdout
    with open("/dev/full", "wb") as full:
        assert "No space left" in run_convert(STORED, "-o", "-", stdout=full, status=1).stderr
    reader, writer = os.pipe()
    os.close(reader)
    assert not run_convert(STORED, "-o", "-", stdout=writer, status=-signal.SIGPIPE).stderr
    ours, theirs = pty.openpty()
    assert "is a terminal" in run_convert(STORED, "-o", "-", stdout=theirs, status=1).stderr
    for fd in (writer, ours, theirs):
        os.close(fd)


def test_a_long_run_shows_progress_and_a_signal_leaves_nothing(folder):
    ours, theirs = pty.openpty()
    os.set_blocking(ours, False)
    command = [GPUOBS, "convert", "-", "-o", folder / "out.pftrace"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=theirs, bufsize=0) as gpuobs:

        def has_shown_progress():
            gpuobs.stdin.write(PERF_TEXT * 20)
            try:
                return b"reading standard input" in os.read(ours, 4096)
            except BlockingIOError:
                return False

        wait_until(has_shown_progress, "a line of progress")
        gpuobs.terminate()
        assert gpuobs.wait() == -signal.SIGTERM
    assert not list(folder.iterdir())
    os.close(ours)
    os.close(theirs)


def test_a_packed_trace_is_recompressed_packet_for_packet(session):
    packed = session.folder / "stored.pftrace.gz"
    packed.write_bytes(gzip.compress(STORED.read_bytes()))
    assert converted(session, packed).counts("launch") == {"ns::axpy": 3}
    assert session.output.read_bytes() == run_convert(STORED, "-o", "-").stdout


def test_a_page_does_not_replace_a_baseline_on_standard_input(tmp_path):
    baseline = tmp_path / "baseline.pftrace"
    baseline.write_bytes(STORED.read_bytes())
    with baseline.open("rb") as given:
        command = [GPUOBS, "report", STORED, "--baseline", "-", "--html", baseline]
        run = subprocess.run(command, stdin=given, capture_output=True, text=True)
    assert run.returncode == 1 and "is an input" in run.stderr
    assert baseline.read_bytes() == STORED.read_bytes()
