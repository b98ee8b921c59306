"""Python stacks, whole, against what traceback.extract_stack() sees in the workload."""
import json
import os
import sys
import sysconfig

import pytest

from conftest import skip_outside_ci
from tools.programs import PYTHONS, WITH_STANDINS, build, run
from tools.session import DRIVER, ROOT

SCRIPT = ROOT / "tests/workloads/python_stacks.py"
VERSIONS = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"]
CASES = """plain with_gil methods generators coroutines statements through_c deep threads
    foreign_thread names long_code reused_code imported""".split()


def python_of(version):
    python = PYTHONS / version / "bin/python"
    if not python.exists():
        skip_outside_ci(f"Python {version} is not installed, which takes micromamba")
    return python


def record(session, python, *cases, prefix=(), **options):
    workload = session.start_ready(*prefix, python, SCRIPT, DRIVER, "ready", *cases, **options)
    gpuobs = session.record_rest(workload)
    return gpuobs, session.trace(), json.loads(workload.stdout)


def python_frames(trace, call):
    return [[f.function, f.file, f.line] for f in trace.frames(call) if f.is_python]


def check_whole(trace, expected):
    calls = trace.calls("alloc")
    assert sorted(call.args["bytes"] for call in calls) == sorted(map(int, expected))
    for call in calls:
        case, frames = expected[str(call.args["bytes"])]
        assert python_frames(trace, call) == frames, case
        # Before 3.11, each Python frame takes several native ones.
        allowed = "more than 256 frames" if case == "deep" else None
        assert call.args.get("stack_cut") in (None, allowed), case


def calls_of(trace, expected, case):
    calls = [call for call in trace.calls("alloc") if expected[str(call.args["bytes"])][0] == case]
    assert calls
    return calls


def outline(trace, call):
    """Python functions by name, and each run of native frames as its file's first word."""
    parts = []
    for frame in trace.frames(call):
        part = frame.function if frame.is_python else os.path.basename(frame.module).split(".")[0]
        parts += [] if parts[-1:] == [part] else [part]
    return parts


def check_interleaving(trace, expected):
    ctypes = ["libffi", "_ctypes"]
    for call in calls_of(trace, expected, "through_c"):
        *inner, root = outline(trace, call)
        callback = ["compare", "_ctypes", "libffi", "libc", *ctypes]
        assert inner == [*ctypes, "plain", *callback, "through_c", "<module>", "libc"]
        assert root.startswith("python")


@pytest.mark.parametrize("version", [*VERSIONS, "3.13t", "3.14t"])
def test_each_version_matches_traceback(session, version):
    gpuobs, trace, expected = record(session, python_of(version), *CASES, "rest", *CASES)
    assert {case for case, _ in expected.values()} == set(CASES)
    check_whole(trace, expected)
    check_interleaving(trace, expected)
    assert "Python" not in gpuobs.stderr


@pytest.mark.parametrize("version", ["3.10", "3.11", "3.12", "3.14", "3.14t"])
def test_a_hot_loop_has_the_lines_of_each_turn(session, version):
    _, trace, expected = record(session, python_of(version), "hot")
    calls = trace.calls()
    assert len({str(frames) for _, frames in expected.values()}) == 8
    assert [python_frames(trace, call) for call in calls] == [
        expected[str(turn % 8 + 1)][1] for turn in range(4000)
    ]


def test_the_distribution_s_stripped_python_in_a_virtual_environment(session):
    run(sys.executable, "-m", "venv", "--without-pip", "--copies", session.folder / "env")
    _, trace, expected = record(session, session.folder / "env/bin/python", *CASES, "rest", *CASES)
    check_whole(trace, expected)
    check_interleaving(trace, expected)


@pytest.mark.parametrize("version", VERSIONS)
def test_a_stripped_interpreter_that_is_started_by_gpuobs(session, version):
    home = python_of(version).parents[1]
    stripped = session.folder / "python"
    run("strip", "-o", stripped, python_of(version))
    variables = [f"PYTHONHOME={home}", f"LD_LIBRARY_PATH={home}/lib", f"LD_PRELOAD={DRIVER}"]
    gpuobs = session.record("env", *variables, stripped, SCRIPT, DRIVER, *CASES)
    trace, expected = session.trace(), json.loads(gpuobs.stdout)
    check_whole(trace, expected)
    check_interleaving(trace, expected)


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_an_application_with_python_inside_keeps_its_own_frames(session, linking):
    config = sysconfig.get_config_var
    library = [f"-lpython{config('LDVERSION')}"]
    if linking == "static":
        library = [f"{config('LIBPL')}/{config('LIBRARY')}", "-no-pie", "-lm", "-lz", "-lexpat"]
    application = build(
        session.folder / "python_backend",
        "embedded_python.c",
        "-rdynamic",
        "-O1",
        libraries=[*library, *WITH_STANDINS],
    )
    _, trace, expected = record(session, application, *CASES)
    check_whole(trace, expected)
    for call in calls_of(trace, expected, "plain"):
        own = [
            f.function for f in trace.frames(call) if f.is_python or f.module == str(application)
        ]
        assert own == ["application_allocate", "plain", "<module>", "main", "_start"]


def test_threads_on_one_cpu_and_a_forked_child(session):
    prefix = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    _, trace, expected = record(
        session, sys.executable, "forked", "plain", *["threads"] * 10, prefix=prefix
    )
    check_whole(trace, expected)


def test_names_are_known_after_the_process_has_gone(session):
    workload = session.start_ready(sys.executable, SCRIPT, DRIVER, "ready", "reused_code")
    gpuobs = session.attach(workload)
    with gpuobs.stopped():
        workload.go()
        workload.finish()
    gpuobs.finish()
    check_whole(session.trace(), json.loads(workload.stdout))


def test_a_subinterpreter_shows_its_own_frames(session):
    _, trace, expected = record(session, python_of("3.13"), "subinterpreter")
    check_whole(trace, expected)
    assert [python_frames(trace, call) for call in trace.calls("free")] == [
        [["inner", "<string>", 3], ["<module>", "<string>", 5]]
    ] * 6


def test_a_thread_without_python_has_native_frames_only(session):
    _, trace, _ = record(session, sys.executable, "no_python", "rest", "no_python")
    assert [outline(trace, call) for call in trace.calls()] == [["libc"]] * 2


@pytest.mark.parametrize("version", ["3.9", "3.11", "3.14"])
def test_a_cycle_or_too_many_frames_cost_that_stack(session, version):
    cases = ["cyclic", "long_cycle", "too_deep", "plain"]
    _, trace, expected = record(session, python_of(version), *cases)
    short_cycle, long_cycle, too_deep, plain = trace.calls()
    for cyclic in short_cycle, long_cycle:
        assert cyclic.args["stack_cut"] == "the Python frames form a cycle"
        assert python_frames(trace, cyclic) == []
        assert "_PyEval_EvalFrameDefault" in " ".join(map(str, trace.functions(cyclic)))
    assert too_deep.args["stack_cut"].startswith("more than 256")
    assert python_frames(trace, too_deep) == expected["3"][1][:256]
    assert python_frames(trace, plain) == expected["4"][1] and "stack_cut" not in plain.args


@pytest.mark.parametrize("version, named", [("3.8", "before 3.9"), ("3.15", "3.15")])
def test_an_unknown_version_gets_one_warning_and_native_frames(session, version, named):
    gpuobs, trace, _ = record(session, python_of(version), "plain", "forked", "plain")
    assert gpuobs.stderr.count("warning") == 1 and f"is Python {named}," in gpuobs.stderr
    assert len(trace.calls()) == 2
    for call in trace.calls():
        functions = trace.functions(call)
        assert python_frames(trace, call) == [] and "stack_cut" not in call.args
        assert "_PyEval_EvalFrameDefault" in functions and functions[-1] == "_start"
