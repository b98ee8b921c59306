"""tests/gpu/run, with stand-ins for the job, the CUDA driver and NVML."""
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest

from conftest import skip_outside_ci
from gpu.recording import Recording, Slice
from tools.cupti import standin_cupti
from tools.programs import STANDINS
from tools.session import AGENT, BUILD, ROOT, STEPS

STANDIN_JOB = ["python3", "-B", "tests/gpu/standin_job.py", STANDINS]


@pytest.fixture
def run_check(session, nvidia, portable, cuda_home):
    """With only the files and the programs that the GPU's machine needs to have."""
    shutil.copytree(ROOT / "tests/gpu", session.folder / "tests/gpu")
    (session.folder / "build/portable").mkdir(parents=True)
    if not standin_cupti(13).exists():
        skip_outside_ci("CUPTI's headers are not installed")
    for file in (portable, portable.with_name(AGENT.name)):
        shutil.copy(file, session.folder / "build/portable")
    nvidia.programs.write({"python3": Path(sys.executable), "dirname": Path("/usr/bin/dirname")})
    environment = nvidia.environment | {"PATH": str(nvidia.programs.root), "OUT": "out"}

    def run(*job, status):
        check = session.start("tests/gpu/run", "--", *job, env=environment).finish(None)
        assert (check.popen.returncode, check.stderr) == (status, ""), check.stdout
        return check.stdout

    return run


def test_a_faithful_job_passes(session, run_check):
    report = run_check(*STANDIN_JOB, "pointer", status=0)
    assert report.endswith("\n27 passed, 0 failed, 0 skipped\n")
    assert "profiler 60, gpuobs 60" in report and "profiler 300, gpuobs 300" in report
    assert re.search(r"^ +60 +100\.0% +name_source \w+$", report, re.MULTILINE)
    out = session.folder / "out"
    assert (out / "report.txt").read_text() == report
    assert "gpuobs in loop: lost: 0 calls" in (out / "log.txt").read_text()
    assert len(session.trace(out / "loop.pftrace").calls("launch")) == 60
    assert "60 launches with 1 on the device" in report
    assert "100 replays with 3 on the device" in report
    assert len(re.findall(r"^ +500\.0 +500\.0  cutlass::device_kernel", report, re.MULTILINE)) == 2


def test_an_unfaithful_job_fails_with_the_differences(run_check):
    report = run_check(*STANDIN_JOB, "pointer", "--unfaithful", status=1)
    assert re.findall("^FAIL +(.*)", report, re.MULTILINE) == [
        "loop: the job's results are unchanged",
        "loop: as many kernels ran as the profiler saw",
        "loop: no launch has a wrong name",
        "loop: each kernel has the profiler's name and count",
        "new_graph: no launch has a wrong name",
        "new_graph: each kernel has the profiler's name and count",
        "timed_loop: the job's results are unchanged",
        *(
            f"timed_{phase}: each kernel{claim}"
            for phase in ("loop", "old_graph")
            for claim in (
                " has as many device slices as the profiler saw",
                "'s duration is the profiler's, within 25% and 1 us",
            )
        ),
    ]
    slower = [("3.0", "6.0", "void at::native::elementwise<4, float>(float*)")]
    assert re.findall(r"(\S+) +(\S+)  DIFFERS: (.*)", report) == slower * 2
    assert re.findall(r"^ +(\d+) +(\d+)  (.*)", report.split("timed_")[0], re.MULTILINE) == [
        ("21", "20", "cutlass::device_kernel (by its short name)"),
        ("0", "20", "nvjet_gemm_128x64"),
        ("21", "0", "nvjet_gemm_64x64"),
        ("21", "20", "void at::native::elementwise<4, float>(float*)"),
        ("0", "100", "nvjet_gemm_128x64"),
        ("100", "0", "nvjet_gemm_64x64"),
    ]
    assert report.endswith("\n16 passed, 11 failed, 0 skipped\n")


def test_unknown_names_fail_but_are_not_called_wrong(run_check):
    report = run_check(*STANDIN_JOB, "nameless", status=1)
    assert re.findall("^FAIL +(.*)", report, re.MULTILINE) == [
        f"{phase}: each kernel has the profiler's name and count" for phase in ("loop", "new_graph")
    ]
    assert re.search(r"^ +0 +60  \(name unknown\)$", report, re.MULTILINE)


def test_a_job_that_dies_fails_with_its_last_words(run_check):
    report = run_check("python3", "-c", "import no_torch_here", status=1)
    assert "ended with status 1" in report and "No module named 'no_torch_here'" in report
    assert report.endswith("\n0 passed, 1 failed, 0 skipped\n")


def test_without_a_gpu_or_build_tools_it_is_skipped(session):
    settings = [f"BUILD={BUILD}", "CC=missing", "PKG_CONFIG=missing"]
    run = session.start("make", "--no-print-directory", "test-gpu", *settings, cwd=ROOT).finish()
    assert re.fullmatch("skipped: .*driver.*\n0 passed, 0 failed, 1 skipped\n", run.stdout)


def test_its_reader_agrees_with_perfettos(session):
    steps = ["ready", "kernel=_Z1kPf", "runtime=3", "memory=8", "launch=9000", "ready"]
    job = session.start_ready(STEPS, *steps)
    gpuobs = session.attach(job, "--compress", "none", "--ring-size", "256K")
    with gpuobs.stopped():
        job.go()
        job.wait_ready()
    job.go()
    gpuobs.finish()
    ours, perfettos = Recording(session.output.read_bytes()), session.trace(may_have_losses=True)
    for category in ("launch", "copy", "alloc", "sync", "gap"):
        expected = [(each.name, each.args) for each in perfettos.calls(category)]
        assert [(each.name, each.args) for each in ours.of(category)] == expected != []
    assert ours.lost_events == sum(count for _, _, count in perfettos.problems()) > 0


@pytest.mark.parametrize(
    "arrows, holds",
    [([{2}, {4}], True), ([{2}, {4}, set()], False), ([{2, 4}], False), ([{2}], False)],
)
def test_launches_and_device_slices_must_pair_up(monkeypatch, arrows, holds):
    monkeypatch.syspath_prepend(ROOT / "tests/gpu")
    from device_checks import DeviceKernel, check_arrows

    recording = Recording(b"")
    recording.device_kernels = [DeviceKernel(work_id, 1, "k", "k") for work_id in (2, 4)]
    recording.slices = [Slice("launch", "k", {"call": "cuLaunchKernel"}, ids) for ids in arrows]
    assert [verdict.holds for verdict in check_arrows(recording)] == [holds]


def test_other_spellings_of_a_kernel_are_compared_by_its_short_name(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tests/gpu")
    from checks import by_comparable_name

    profiled = Counter(["void at::each<4, tanh()::{lambda#1}>()", "_ZN2at12_GLOBAL__N_14longEv"])
    profiled["void at::other<float>()"] = 1
    runs = [
        Slice("launch", "at::each", {"kernel": "void at::each<4, __nv_hdl_wrapper_t<false> >()"}),
        Slice("launch", "at::long", {"kernel": "at::(anonymous namespace)::long()"}),
        Slice("launch", "at::other", {"kernel": "void at::other<int>()"}),
    ]
    profiled, recorded = by_comparable_name(profiled, runs)
    assert profiled - recorded == {"void at::other<float>()": 1}
    assert recorded - profiled == {"void at::other<int>()": 1}
