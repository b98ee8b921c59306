"""Measures how long `gpuobs stuck` takes to answer.

Usage: stuck.py BUILD_FOLDER. docs/stuck.md has the figures.
"""
import json
import os
import shutil
import signal
import statistics
import subprocess
import time

from run import BUILD, SCRATCH, SOURCES, row

ROUNDS = 5
LIMIT_S = 2
JOB = ["/usr/bin/python3", str(SOURCES.parent / "workloads/hung_job.py")]
DRIVER = str(BUILD / "tests/hung/libcuda.so.1")


def answer_in_s(pid: int, call: str, waiters: int) -> float:
    began = time.monotonic()
    text = subprocess.check_output([BUILD / "gpuobs", "stuck", "--json", "--pid", str(pid)])
    took_s = time.monotonic() - began
    groups = json.loads(text)["groups"]
    found = sum(g["count"] for g in groups if g.get("call", {}).get("function") == call)
    assert found == waiters, f"{found} threads are in {call}, and not {waiters}"
    return took_s


def measure(what: str, args: list[str], call: str, processes: int = 1) -> None:
    pipe = subprocess.PIPE
    with subprocess.Popen([*JOB, *args], stdin=pipe, stdout=pipe, start_new_session=True) as job:
        try:
            assert job.stdout and all(job.stdout.readline() for _ in range(processes))
            time.sleep(1)
            times = [answer_in_s(job.pid, call, max(processes - 1, 1)) for _ in range(ROUNDS)]
        finally:
            os.killpg(job.pid, signal.SIGKILL)
    figure = f"{statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})"
    row(f"stuck, {what}", figure, f"under {LIMIT_S} s", max(times) < LIMIT_S)


def main() -> None:
    shutil.rmtree(SCRATCH)
    wait = "cuStreamSynchronize"
    measure("PyOpenCL blocked in clFinish", ["finish"], "clFinish")
    measure("Python spinning in a wait", ["spin", DRIVER], wait)
    measure("64 Python ranks that sleep", ["ranks", DRIVER, "64", "17", "sleep"], wait, 64)
    measure("64 Python ranks that spin", ["ranks", DRIVER, "64", "17", "spin"], wait, 64)


if __name__ == "__main__":
    main()
