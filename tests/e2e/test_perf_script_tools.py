"""perf script in and out, with the real perf, llvm-profgen and recorder."""
import glob
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from conftest import skip_outside_ci
from tools.branch_stepper import run_stepped, samples_of
from tools.host_side import STALLS, samples
from tools.perf_script import as_script, code_mappings, parse, to_trace
from tools.reports import report_of, run_report
from tools.session import ROOT, WORKLOADS, Session

PROBED = (WORKLOADS / "probed_loops").resolve()
MOVING = (WORKLOADS / "probed_loops-moving").resolve()
CHAIN = (WORKLOADS / "sampled_chain").resolve()
FIXED_CHAIN = (WORKLOADS / "sampled_chain-fixed").resolve()
SECOND_THREAD = "the 2nd: job 7"
# What the loops of probed_loops.c imply, by the functions of a context.
ENTRIES = {
    "main long_job": 1,
    "main long_job repeat": 1,
    "main long_job repeat step": 60,
    "main long_job repeat step rare": 20,
    "main short_job": 1,
    "main short_job repeat": 1,
    "main short_job repeat step": 12,
    "main short_job repeat step rare": 4,
}


def tool(name, *patterns):
    found = [path for pattern in patterns for path in sorted(glob.glob(pattern))]
    return found[-1] if found else shutil.which(name) or skip_outside_ci(f"{name} is not installed")


def planted(program, mark):
    lines = (ROOT / f"tests/workloads/{program}.c").read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if f"planted: {mark}" in line]
    return number


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    session = Session(tmp_path_factory.mktemp("perf"))
    yield session
    session.close()


@pytest.fixture(scope="module")
def stepped():
    return run_stepped(PROBED)


@pytest.fixture(scope="module")
def runs():
    return [run_stepped(MOVING) for _ in range(2)]


def lbr_line(branches):
    return "".join(f" {each.source:#x}/{each.target:#x}/P/-/-/0 " for each in branches) + "\n"


def timeless(run):
    return "".join(f"{mapping}\n" for mapping in run.mappings) + "".join(
        "\n" + "".join(f"\t{address:16x}\n" for address in sample[0].stack) + lbr_line(sample)
        for sample in samples_of(run)
    )


def profile_of(text, folder, program=PROBED, *args):
    (folder / "input").write_text(text)
    profgen = tool("llvm-profgen", "/usr/lib/llvm-*/bin/llvm-profgen")
    run = subprocess.run(
        [
            profgen,
            f"--binary={program}",
            *args,
            "--perfscript=input",
            "--output=profile",
            "--format=text",
        ]
        + ["--csspgo-preinliner=0", "--csprof-merge-cold-context=0", "--gen-cs-nested-profile=0"],
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    return (folder / "profile").read_text()


def entries_in(profile):
    """For each context in the two jobs, the count of its first probe."""
    found = {
        " ".join(re.findall(r"[a-z_]+", context)): int(count)
        for context, count in re.findall(r"^\[(.*)\]:\d+:\d+\n 1: (\d+)", profile, re.M)
    }
    return {context: count for context, count in found.items() if "job" in context}


def test_llvm_profgen_makes_the_same_profile_after_the_round_trip(stepped, tmp_path):
    source = tmp_path / "stepped.perfscript"
    source.write_text(timeless(stepped))
    back = as_script(to_trace(source))
    assert "warning" not in back.stderr
    assert parse(back.stdout) == parse(source.read_text())
    before = profile_of(source.read_text(), tmp_path)
    assert profile_of(back.stdout, tmp_path) == before
    assert entries_in(before) == ENTRIES
    assert re.findall(r"^ \d+: (\d+) step:(\d+)$", before, re.M) == [("60", "60"), ("12", "12")]
    assert "!CFGChecksum" in before
    # As a recording's samples in the kernel are, these are without branches.
    bare = "".join(f"\t{address:16x}\n" for address in stepped.branches[-1].stack)
    source.write_text(f"\n{bare}\n{timeless(stepped)}\n{bare}")
    assert profile_of(as_script(source).stdout, tmp_path) == before


@pytest.mark.parametrize("frames_are_offsets", [False, True])
def test_two_processes_at_two_addresses_add_up(runs, tmp_path, frames_are_offsets):
    def frame(run, address):
        [mapping] = [each for each in run.mappings if address in each]
        address -= (mapping.start - mapping.offset) * frames_are_offsets
        return f"\t{address:16x} ({mapping.path})\n"

    text = "".join(f"{mapping}\n" for run in runs for mapping in run.mappings)
    for number, pair in enumerate(zip(*map(samples_of, runs))):
        for run, sample in zip(runs, pair):
            text += f"probed_loops {run.mappings[0].pid:5} 7.{number:06}:       1009 cycles:u: \n"
            text += "".join(frame(run, address) for address in sample[0].stack) + lbr_line(sample)
    source = tmp_path / "two.perfscript"
    source.write_text(text)
    # By lines, since LLVM 14 finds no pseudo probe in a program that has moved.
    both, one_twice = (
        profile_of(script, tmp_path, MOVING, "--use-dwarf-correlation")
        for script in (as_script(to_trace(source)).stdout, 2 * timeless(runs[0]))
    )
    assert both == one_twice
    assert re.findall(r"step\]:\d+:([1-9]\d*)$", both, re.M) == ["120", "24"]


def test_the_report_names_the_hottest_branches(runs, tmp_path):
    source = tmp_path / "stepped.perfscript"
    source.write_text(timeless(runs[0]))
    symbols = subprocess.check_output(["nm", MOVING], text=True)
    [code] = [each for each in runs[0].mappings if each.path == str(MOVING)]
    repeat, step = (
        int(re.search(rf"(\w+) T {name}$", symbols, re.M)[1], 16) + code.start - code.offset
        for name in ("repeat", "step")
    )
    [call] = {branch.source for branch in runs[0].branches if branch.target == step}
    line = planted("probed_loops", "hot call")

    found = report_of(source)["traces"][0]["cpu_samples"]
    assert found == report_of(to_trace(source))["traces"][0]["cpu_samples"]
    assert found["branch_records"] == sum(map(len, samples_of(runs[0])))
    [hot] = [each for each in found["branches"] if each["to"]["function"] == "step"][:1]
    assert (hot["count"], hot["mispredicted"], hot["to"]["offset"]) == (72, 0, 0)
    assert [hot["from"][key] for key in ("function", "offset", "line")] == [
        "repeat",
        call - repeat,
        line,
    ]
    row = f"repeat+{call - repeat:#x} (probed_loops.c:{line})"
    assert row in run_report(source).stdout
    assert row in run_report(source, "--html", "-").stdout


@pytest.fixture(scope="module")
def perf(shared):
    """Gives the text of `perf script` for one of two recordings of a program that it starts."""
    program = tool("perf", "/usr/lib/linux-tools/*/perf")
    command = [program, "record", "-e", "cpu-clock", "-F", "499", "--no-buildid-cache"]
    recordings = [
        shared.start(*command, "-o", "stacks", "-g", "-k", "CLOCK_MONOTONIC", FIXED_CHAIN),
        shared.start(*command, "-o", "flat", "--sample-cpu", "--buildid-mmap", CHAIN),
    ]
    callers = [int(line, 16) for line in recordings[0].finish().stdout.split()]
    recordings[1].finish()

    def script(data, *args):
        path = shared.folder / f"{re.sub('[^a-z]', '_', data + ''.join(args))}.txt"
        if not path.exists():
            run = shared.start(program, "script", "-i", data, "--no-inline", *args)
            path.write_text(run.finish().stdout)
        return path

    script.callers = callers
    return script


def own_samples(found, *functions):
    return sum(each["count"] for each in found["functions"] if each.get("function") in functions)


@pytest.mark.parametrize(
    "data, args",
    [
        ("stacks", ""),
        ("stacks", "--show-mmap-events --show-task-events --header --ns"),
        ("stacks", "-F ip,dso --show-mmap-events"),
        ("stacks", "-F comm,ip,sym"),
        ("stacks", "-F tid,ip,sym,dso"),
        ("stacks", "-F comm,pid,tid,period,event,ip,sym,symoff,dso"),
        ("flat", ""),
        ("flat", "--show-mmap-events -F +pid,+misc"),
        ("flat", "-F ip --show-mmap-events"),
        ("flat", "-F comm,period,ip,sym"),
        ("flat", "-F cpu,time,ip,sym,dso"),
    ],
)
def test_every_form_of_perf_script_gives_all_samples(perf, data, args):
    text = perf(data, "-F", "time,ip,sym").read_text()
    # On a busy machine, the kernel gives a few samples no stack.
    leaves = re.findall(r"^ *[\d.]+: +(?:\n\t)?(?: *\w+ (.*))?$", text, re.M)
    report = report_of(perf(data, *args.split()))
    found = report["traces"][0]["cpu_samples"]
    assert report["notices"] == []
    assert found["count"] == len(leaves) - leaves.count("") * args.startswith("-F ip,dso")
    assert own_samples(found, "spin", "add_up") == leaves.count("spin") > 20


def test_the_ordinary_form_keeps_threads_times_and_lines(shared, perf):
    source = perf("stacks", *"--show-mmap-events --show-task-events --header --ns".split())
    heads = re.findall(r"^(.*?) +(\d+) +(\d+)\.(\d{9}): +(\d+) cpu-clock", source.read_text(), re.M)
    trace = shared.trace(to_trace(source))
    assert trace.rows("select tid, ts from perf_sample join thread using (utid) order by 2, 1") == [
        (int(tid), int(seconds + ns))
        for _, tid, seconds, ns, _ in sorted(heads, key=lambda head: (head[2:4], int(head[1])))
    ]
    sampled = "from thread where utid in (select utid from perf_sample)"
    assert SECOND_THREAD in trace.texts("name", sampled)
    assert trace.value(f"select count(distinct upid) {sampled}") == 1
    assert trace.value(
        "select max(value) from counter c join perf_counter_track t on t.id = c.track_id"
        " where name = 'cpu-clock'"
    ) == sum(int(head[4]) for head in heads)

    hot = [each for each in samples(trace) if each.functions[0] == "add_up"]
    [(functions, _)] = Counter(
        tuple(each.functions[:7]) for each in hot if each.pid == each.tid
    ).most_common()
    assert functions == ("add_up", "spin", *["descend"] * 4, "main")
    line = planted("sampled_chain", "hot line")
    assert {each.frames[0].line for each in hot} <= {line - 1, line}

    chains = Counter(tuple(each.frames[1:6]) for each in parse(as_script(source).stdout).samples)
    assert chains[tuple(perf.callers)] > 10
    about = report_of(source)["traces"][0]
    assert about["host"] == os.uname().nodename
    assert abs(about["start_epoch_ns"] / 1e9 - (shared.folder / "stacks").stat().st_mtime) < 90


@pytest.fixture(scope="module")
def recorded(shared):
    jobs = [shared.start_ready(program, "wait") for program in (CHAIN, CHAIN, FIXED_CHAIN)]
    python = shared.start_ready(sys.executable, "-S", STALLS, "ready", "compute")
    truth = [mapping for job in [*jobs, python] for mapping in code_mappings(job.pid)]
    pids = ",".join(str(job.pid) for job in [*jobs, python])
    gpuobs = shared.gpuobs("--pid", pids, "--cpu-sample", "499")
    gpuobs.wait_for_message("^recording")
    for job in [*jobs, python]:
        job.go()
    gpuobs.finish()

    def place(mappings, address):
        return next(
            (
                (each.path, address - each.start + each.offset)
                for each in mappings
                if address in each
            ),
            None,
        )

    written = as_script(shared.output)
    script = parse(written.stdout)
    return SimpleNamespace(
        truth=truth,
        script=script,
        warnings=written.stderr,
        chains=[[place(script.mappings, at) for at in each.frames] for each in script.samples],
        callers=[
            [
                place([each for each in truth if each.pid == job.pid], int(line, 16))
                for line in job.finish().stdout.split()
            ]
            for job in jobs
        ],
        sampled=samples(shared.trace()),
        pids=[job.pid for job in jobs],
    )


def test_a_recording_has_the_true_return_addresses(recorded):
    assert recorded.callers[0] == recorded.callers[1] != recorded.callers[2]
    for callers, pids in (recorded.callers[0], recorded.pids[:2]), (
        recorded.callers[2],
        recorded.pids[2:],
    ):
        in_spin = [
            each
            for each in recorded.sampled
            if each.tid in pids and each.functions[0] in ("add_up", "spin")
        ]
        in_spin = [each for each in in_spin if "main" in each.functions]
        assert sum(chain[1:6] == callers for chain in recorded.chains) == len(in_spin) > 20
    assert recorded.warnings.count("no sample has branch records") == 1


def test_a_recording_lists_each_file_once_and_apart(recorded):
    files = [each for each in recorded.script.mappings if each.path.startswith("/")]
    assert len({each.path for each in files}) == len(files)
    assert {(each.path, each.size, each.offset) for each in files} <= {
        (each.path, each.size, each.offset) for each in recorded.truth
    }
    assert not any(one.start in other for one in files for other in files if one is not other)
    [chain] = [each for each in files if each.path == str(CHAIN)]
    assert chain.start in [each.start for each in recorded.truth if each.path == str(CHAIN)]
    notes = subprocess.check_output(["readelf", "-n", CHAIN], text=True)
    assert chain.identity == "<%s>" % re.search(r"Build ID: (\w+)", notes)[1]


def test_python_samples_have_the_interpreters_own_addresses(recorded):
    python = os.path.realpath(sys.executable)
    code = Path(python).read_bytes()
    chains = [chain for chain in recorded.chains if chain and (chain[-1] or [""])[0] == python]
    assert sum(sum(place[0] == python for place in chain) >= 5 for chain in chains) > 20
    for chain in chains:
        # Each but the leaf follows a call: a direct one, or one through a register or memory.
        for _, offset in (place for place in chain[1:] if place[0] == python):
            assert code[offset - 5] == 0xE8 or 0xFF in code[offset - 7 : offset - 1]
