"""Measures how fast `gpuobs report` reads, and in how much memory, beside zstd alone.

Usage: report.py BUILD_FOLDER. docs/performance.md explains each row.
"""
import dataclasses
import os
import shutil
import statistics
import subprocess
import time
from pathlib import Path

from run import BUILD, SCRATCH, row

ROUNDS = 3
SIZES = [1_000_000, 10_000_000]
LEAST_CALLS_PER_S = 2e6
MOST_MB = 200
JOB = BUILD / "tests/bench/report_job"


@dataclasses.dataclass
class Run:
    wall_s: float
    cpu_s: float
    peak_mb: float


def timed(*command: str | Path) -> Run:
    began = time.monotonic()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall_s = time.monotonic() - began
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0, f"{command} has failed"
    return Run(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6)


def measure(calls: int, has_device_times: bool) -> None:
    trace = SCRATCH / "job.pftrace"
    timed(JOB, "write-timed" if has_device_times else "write", trace, str(calls))
    assert int(subprocess.check_output([JOB, "read", trace])) == calls
    floors, readers, reports = [], [], []
    for _ in range(ROUNDS):
        floors.append(timed(JOB, "unpack", trace))
        readers.append(timed(JOB, "read", trace))
        reports.append(timed(BUILD / "gpuobs", "report", "--json", trace))

    def cpu_of(runs: list[Run]) -> str:
        each_ns = statistics.median(run.cpu_s for run in runs) / calls * 1e9
        ratio = statistics.median(run.cpu_s / floor.cpu_s for run, floor in zip(runs, floors))
        return f"{each_ns:.0f} ns" + ("" if runs is floors else f", {ratio:.1f} times zstd")

    rate = calls / statistics.median(run.wall_s for run in reports)
    peak_mb = max(run.peak_mb for run in reports)
    row(
        f"Report on {calls:,} calls" + (", device times" if has_device_times else ""),
        f"{rate / 1e6:.2f} million calls a second",
        f"at least {LEAST_CALLS_PER_S / 1e6:.0f} million",
        rate >= LEAST_CALLS_PER_S,
    )
    row("  its peak memory", f"{peak_mb:.0f} MB", f"at most {MOST_MB} MB", peak_mb <= MOST_MB)
    row("  its CPU time for each call", cpu_of(reports))
    row("  of that, reading the trace", cpu_of(readers))
    row("  of that, zstd", cpu_of(floors))


def main() -> None:
    try:
        for has_device_times in (False, True):
            for calls in SIZES:
                measure(calls, has_device_times)
    finally:
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
