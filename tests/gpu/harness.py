"""Runs a job under its profiler, with gpuobs attached, and with its agent; reports the checks."""
from __future__ import annotations

import argparse
import contextlib
import ctypes
import json
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
import time
from collections import Counter
from pathlib import Path
from typing import IO, Iterator, NoReturn

from checks import COUNTERS, Durations, PhaseRuns, Verdict, check_phase, kernels_in_profile
from device_checks import check_timed_phase
from job_protocol import PHASES, TIMED_PHASES
from recording import Recording

HERE = Path(__file__).resolve().parent
TIMEOUT_S = 480
# NVML can take seconds to start, which is longer than a phase.
COUNTERS_TIMEOUT_S = 20
CUDA_ERROR_STUB_LIBRARY, CUDA_ERROR_NO_DEVICE = 34, 100


class Stopped(Exception):
    """The run cannot go on."""


def why_no_gpu() -> str | None:
    """A driver that fails in any other way is for the job to run into."""
    try:
        status = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        return "NVIDIA's driver is not installed"
    no_device = status in (CUDA_ERROR_STUB_LIBRARY, CUDA_ERROR_NO_DEVICE)
    return "NVIDIA's driver finds no GPU" if no_device else None


class Child:
    """What it says on either stream goes to the log."""

    def __init__(self, name: str, popen: subprocess.Popen[bytes], log: IO[str]) -> None:
        self.name, self.popen, self.log = name, popen, log
        self.last_lines: list[str] = []

    def lines(self) -> Iterator[str]:
        assert self.popen.stdout
        for data in self.popen.stdout:
            line = data.decode(errors="replace").rstrip("\n")
            print(f"{self.name}: {line}", file=self.log, flush=True)
            self.last_lines = [*self.last_lines[-19:], line]
            yield line

    def fail(self) -> NoReturn:
        status = self.popen.wait()
        raise Stopped("\n".join([f"{self.name} ended with status {status}", *self.last_lines]))

    def expect(self, word: str) -> str:
        """Waits for a line that starts with the word, and returns the rest of it."""
        for line in self.lines():
            first, _, rest = line.partition(" ")
            if first == word:
                return rest
        self.fail()

    def ask(self, request: str) -> str:
        assert self.popen.stdin
        with contextlib.suppress(BrokenPipeError):
            os.write(self.popen.stdin.fileno(), f"{request}\n".encode())
        return self.expect("result")

    def finish(self) -> None:
        assert self.popen.stdin
        self.popen.stdin.close()
        list(self.lines())
        if self.popen.wait():
            self.fail()


class Harness:
    def __init__(self, gpuobs: Path, job: list[str], out: Path, scratch: Path, log: IO[str]):
        self.gpuobs, self.job, self.out, self.scratch, self.log = gpuobs, job, out, scratch, log

    @contextlib.contextmanager
    def start(self, name: str, *command: str | Path, **variables: str) -> Iterator[Child]:
        with subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**os.environ, **variables},
        ) as popen:
            try:
                child = Child(name, popen, self.log)
                yield child
                child.finish()
            finally:
                popen.kill()

    def convert(self, trace: Path, *options: str) -> bytes:
        output = self.scratch / "converted"
        with self.start("gpuobs convert", self.gpuobs, "convert", trace, "-o", output, *options):
            pass
        return output.read_bytes()

    def read(self, trace: Path) -> Recording:
        return Recording(self.convert(trace, "--compress", "none"))

    def profile(self) -> tuple[dict[str, Durations], dict[str, str]]:
        """The kernels and the result of each phase."""
        kernels, results, path = {}, {}, self.scratch / "profile.json"
        with self.start("the profiled job", *self.job) as job:
            job.expect("ready")
            for phase in PHASES:
                results[phase] = job.ask(f"{phase} {path}")
                kernels[phase] = kernels_in_profile(path.read_text(errors="replace"))
        (self.out / "profiled-kernels.json").write_text(json.dumps(kernels))
        return kernels, results

    def wait_for_counters(self, trace: Path) -> None:
        deadline = time.monotonic() + COUNTERS_TIMEOUT_S
        while not COUNTERS <= self.read(trace).counters and time.monotonic() < deadline:
            time.sleep(0.25)

    def record(self, job: Child, phase: str, trace: Path, *options: str) -> str:
        command = ["--pid", str(job.popen.pid), "-o", str(trace), *options]
        with self.start(f"gpuobs in {trace.stem}", self.gpuobs, *command) as gpuobs:
            gpuobs.expect("recording")
            result = job.ask(phase)
            if trace.stem == "loop":
                self.wait_for_counters(trace)
            gpuobs.popen.terminate()
        return result

    def agent_variables(self) -> dict[str, str]:
        with self.start("gpuobs env", self.gpuobs, "env") as gpuobs:
            lines = list(gpuobs.lines())
        return {name: value for name, _, value in (line.partition("=") for line in lines)}

    def verdicts(self) -> Iterator[Verdict]:
        if not self.gpuobs.exists():
            raise Stopped(f"{self.gpuobs} is missing: run `make portable`, and bring it here")
        kernels, results = self.profile()
        with self.start("the recorded job", *self.job) as job:
            job.expect("ready")
            for phase in PHASES:
                trace = self.out / f"{phase}.pftrace"
                result = self.record(job, phase, trace)
                folded = self.convert(trace, "--to", "folded").decode()
                runs = PhaseRuns(kernels[phase], results[phase], self.read(trace), result, folded)
                for verdict in check_phase(phase, runs):
                    yield Verdict(f"{phase}: {verdict.claim}", verdict.holds, verdict.evidence)
        with self.start("the timed job", *self.job, **self.agent_variables()) as job:
            job.expect("ready")
            for phase in TIMED_PHASES:
                trace = self.out / f"timed_{phase}.pftrace"
                result = self.record(job, phase, trace, "--device-timing")
                runs = PhaseRuns(kernels[phase], results[phase], self.read(trace), result)
                for verdict in check_timed_phase(runs):
                    yield Verdict(f"{trace.stem}: {verdict.claim}", verdict.holds, verdict.evidence)


def time_out(*_: object) -> NoReturn:
    raise Stopped(f"no end after {TIMEOUT_S} s")


def with_ending(verdicts: Iterator[Verdict]) -> Iterator[Verdict]:
    claim = "the job and gpuobs run to their end"
    try:
        yield from verdicts
        yield Verdict(claim, True)
    except (Stopped, OSError, ValueError) as problem:
        yield Verdict(claim, False, str(problem))


def report(verdicts: Iterator[Verdict], copy: IO[str]) -> bool:
    def say(text: str) -> None:
        for stream in (sys.stdout, copy):
            print(text, file=stream, flush=True)

    counts: Counter[bool] = Counter()
    for verdict in verdicts:
        counts[verdict.holds] += 1
        say(f"{'ok' if verdict.holds else 'FAIL':<5} {verdict.claim}")
        if verdict.evidence.strip():
            say(textwrap.indent(verdict.evidence.rstrip(), " " * 8))
    say(f"{counts[True]} passed, {counts[False]} failed, 0 skipped")
    return not counts[False]


def main() -> int:
    parser = argparse.ArgumentParser("tests/gpu/run", description=__doc__)
    default_gpuobs = HERE.parents[1] / "build/portable/gpuobs"
    parser.add_argument("--gpuobs", type=Path, default=default_gpuobs, metavar="PROGRAM")
    parser.add_argument("job", nargs="*", help="in place of torch_job.py; see job_protocol.py")
    options = parser.parse_args()
    if not options.job and (reason := why_no_gpu()):
        print(f"skipped: {reason}\n0 passed, 0 failed, 1 skipped")
        return 0

    signal.signal(signal.SIGALRM, time_out)
    signal.alarm(TIMEOUT_S)
    job = options.job or [sys.executable, "-B", str(HERE / "torch_job.py")]
    with tempfile.TemporaryDirectory(prefix="gpuobs-gpu-") as scratch:
        # The first phase must find the kernels' names without help from an earlier run.
        os.environ["GPUOBS_CACHE"] = f"{scratch}/cache"
        out = Path(os.environ.get("OUT") or scratch)
        out.mkdir(parents=True, exist_ok=True)
        with open(out / "log.txt", "w") as log, open(out / "report.txt", "w") as copy:
            harness = Harness(options.gpuobs.absolute(), job, out, Path(scratch), log)
            return 0 if report(with_ending(harness.verdicts()), copy) else 1


if __name__ == "__main__":
    sys.exit(main())
