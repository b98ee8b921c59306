"""--cpu-sample and --lbr."""
import sys
from collections import Counter
from types import SimpleNamespace

import pytest

from tools.host_side import ON_CPU, PLANTED, STALLS, samples
from tools.session import GPUOBS, Session

HZ = 997
EACH_MS = 200
EACH_SAMPLES = HZ * EACH_MS / 1000


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    session = Session(tmp_path_factory.mktemp("samples"))
    native = session.start_ready(ON_CPU, str(EACH_MS))
    python, bystander = (
        session.start_ready(sys.executable, "-S", STALLS, "ready", "compute") for _ in range(2)
    )
    gpuobs = session.gpuobs("--pid", f"{native.pid},{python.pid}", "--cpu-sample", str(HZ))
    gpuobs.wait_for_message("^recording")
    for workload in native, python, bystander:
        workload.go()
    gpuobs.finish()
    found = samples(session.trace())
    yield SimpleNamespace(
        all=found,
        main=[sample for sample in found if sample.tid == native.pid],
        python=[sample for sample in found if sample.pid == python.pid],
        bystander=bystander.pid,
    )
    session.close()


def under(found, function):
    return [sample for sample in found if function in sample.functions]


def is_cut_in_a_probe(sample):
    """Such a sample probably falls while the kernel moves the return address."""
    is_cut = sample.functions[-1:] == ["[cut: a return address leads nowhere]"]
    return is_cut and sample.is_in_kernel and sample.functions[0] in ("cuLaunchKernel", "launches")


def assert_stand_for_the_time(found):
    # A hypervisor's stolen time is sampled, and is not the thread's CPU time.
    assert 0.6 * EACH_SAMPLES < len(found) < 2 * EACH_SAMPLES


@pytest.mark.parametrize("work", ["leaf", "prologues", "in_kernel", "launches"])
def test_samples_have_whole_stacks_from_any_instruction(sampled, work):
    found = [sample for sample in under(sampled.main, work) if not is_cut_in_a_probe(sample)]
    assert_stand_for_the_time(found)
    for sample in found:
        callers = sample.functions[sample.functions.index(work) + 1 :]
        assert callers[:2] == ["spend", "main"] and callers[-1] == "_start"


def test_hardly_any_sample_lacks_its_stack(sampled):
    others = [sample for sample in sampled.main if not is_cut_in_a_probe(sample)]
    assert len(sampled.main) - len(others) <= EACH_SAMPLES / 10
    broken = Counter(
        tuple(sample.functions) for sample in others if sample.functions[-1:] != ["_start"]
    )
    assert sum(broken.values()) <= len(sampled.main) / 100, broken


def test_a_prologue_and_an_epilogue_have_their_true_caller(sampled):
    found = [sample for sample in sampled.main if sample.functions[:1] == ["short_function"]]
    assert len({sample.frames[0].address for sample in found}) >= 4
    assert {sample.functions[1] for sample in found} == {"prologues"}


def test_time_in_the_kernel_is_marked(sampled):
    for work, is_in_kernel in ("in_kernel", True), ("leaf", False):
        modes = Counter(sample.is_in_kernel for sample in under(sampled.main, work))
        assert modes[is_in_kernel] > 4 * modes[not is_in_kernel]


def test_later_threads_and_children_are_sampled_and_strangers_are_not(sampled):
    thread, child = under(sampled.all, "later_thread"), under(sampled.all, "child")
    assert_stand_for_the_time(thread)
    assert_stand_for_the_time(child)
    assert thread[0].tid != thread[0].pid == sampled.main[0].pid != child[0].pid
    assert sampled.bystander not in {sample.pid for sample in sampled.all}


def test_python_samples_name_the_line(sampled):
    lines = [
        next(frame.line for frame in sample.frames if frame.is_python)
        for sample in under(sampled.python, "compute")
    ]
    assert_stand_for_the_time([line for line in lines if PLANTED.get(line) == "compute"])


def test_lbr_samples_with_branches_or_says_once_that_there_are_none(session):
    job = session.start_ready(sys.executable, "-S", STALLS, "ready", "compute")
    gpuobs = session.record_rest(job, "--lbr", "--off-cpu", "none", "--stacks", "none")
    assert gpuobs.stderr.count("--lbr: the samples have no branch records: this processor") <= 1
    has_branches = "no branch records" not in gpuobs.stderr
    doctor = session.start(GPUOBS, "doctor").finish().stdout
    assert ("ok    --lbr" in doctor) == has_branches
    assert "ok    time off the CPU" in doctor and "ok    --cpu-sample" in doctor
    assert len(under(samples(session.trace()), "compute")) >= 5


@pytest.mark.parametrize("rate", ["0", "-5", "1.5", "10001", "often", "9" * 30])
def test_a_bad_rate_gets_one_clear_error(session, rate):
    gpuobs = session.record("true", args=["--cpu-sample", rate], status=None)
    assert gpuobs.popen.returncode == 2 and "from 1 to 10000" in gpuobs.stderr
    assert not session.output.exists()
