"""Runs `gpuobs report`, and the programs with planted faults."""
import json
import subprocess
import sys

from tools.session import GPUOBS, ROOT, TIMEOUT_S, WORKLOADS

FAULTS = WORKLOADS / "faults"
SOURCES = {
    "c": ROOT / "tests/workloads/faults.c",
    "python": ROOT / "tests/workloads/pyopencl_faults.py",
}
PROGRAMS = {"c": [FAULTS], "python": [sys.executable, SOURCES["python"]]}
# On a busy machine, a healthy program would truly be starved. A session is a scheduling group.
FAVOURED = ["sh", "-c", '{ echo -20 >/proc/self/autogroup; } 2>&-; exec nice -n -20 "$@"', "sh"]


def run_report(*args, status=0, prefix=(), **options):
    run = subprocess.run(
        [*prefix, GPUOBS, "report", *args],
        capture_output=True,
        timeout=TIMEOUT_S,
        **{"text": True} | options,
    )
    assert run.returncode == status, run.stderr
    return run


def report_of(*args):
    return json.loads(run_report("--json", *args).stdout)


def ids(report):
    return [finding["id"] for finding in report["findings"]]


def planted_at(fault, language="c"):
    lines = SOURCES[language].read_text().splitlines()
    [number] = [n for n, line in enumerate(lines, 1) if f"planted: {fault}" in line]
    return SOURCES[language].name, number


def line_of(item):
    return item["frame"]["file"].rsplit("/", 1)[-1], item["frame"]["line"]


def record_fault(session, fault, *words, language="c", args=(), prefix=()):
    session.output = session.folder / f"{'-'.join([fault, *words])}.pftrace"
    session.record(*prefix, *FAVOURED, *PROGRAMS[language], fault, *words, args=args)
    return session.output
