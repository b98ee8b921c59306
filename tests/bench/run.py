"""Measures gpuobs against its targets, side by side with a floor and bpftrace.

Usage: run.py BUILD_FOLDER. docs/performance.md explains each row.
"""
import contextlib
import dataclasses
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

ROUNDS = 9
ROUND_MS = 300
BUILD = Path(sys.argv[1]).resolve()
DRIVER = BUILD / "tests/standins/libcuda.so.1"
SCRATCH = Path(tempfile.mkdtemp(prefix="gpuobs-bench-"))
TRACE = SCRATCH / "bench.pftrace"


class Target:
    def __init__(self) -> None:
        self.process = subprocess.Popen([BUILD / "tests/bench/calls"], text=True,
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = str(self.process.pid)
        self.run("driver", 1)

    def run(self, kind: str, milliseconds: int) -> tuple[int, float]:
        """Returns the number of calls, and the nanoseconds for each."""
        assert self.process.stdin and self.process.stdout
        print(kind, milliseconds, file=self.process.stdin, flush=True)
        calls, each_ns = self.process.stdout.readline().split()
        return int(calls), float(each_ns)

    def library(self, name: str) -> str:
        maps = Path(f"/proc/{self.pid}/maps").read_text()
        return next(word for word in maps.split() if name in word)


@dataclasses.dataclass
class Run:
    pid: int
    start_s: float
    stop_s: float = 0
    output: str = ""

    def number(self, pattern: str) -> int:
        found = re.search(pattern, self.output, re.MULTILINE)
        if not found:
            sys.exit(f"bench: no '{pattern}' in:\n{self.output}")
        return int(found[1].replace(",", ""))

    def recorded(self) -> int:
        return self.number(r"^([\d,]+) calls? in")


@contextlib.contextmanager
def attached(command: list[str]) -> Iterator[Run]:
    """Runs a tool from its `recording` line until the block ends with a Ctrl-C."""
    began = time.monotonic()
    with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as tool:
        assert tool.stdout
        said = ""
        while not (line := tool.stdout.readline()).startswith("recording"):
            said += line
            if not line:
                raise ChildProcessError(f"{command[0]} did not start: {said}")
        run = Run(tool.pid, time.monotonic() - began, output=line)
        try:
            yield run
        finally:
            began = time.monotonic()
            tool.send_signal(signal.SIGINT)
            run.output += tool.stdout.read()
            tool.wait()
            run.stop_s = time.monotonic() - began


def gpuobs(target: Target, *options: str) -> list[str]:
    return [str(BUILD / "gpuobs"), "--pid", target.pid, "-o", str(TRACE), *options]


def floor(target: Target, method: str) -> list[str]:
    return [str(BUILD / "tests/bench/floor"), method, target.pid, str(DRIVER)]


def bpftrace(target: Target) -> list[str]:
    function = target.library("libOpenCL") + ":clEnqueueNDRangeKernel"
    program = f"""
        uprobe:{function} {{ @start[tid] = nsecs; }}
        uretprobe:{function} /@start[tid]/ {{
            @ns = hist(nsecs - @start[tid]); @calls = count(); delete(@start[tid]);
        }}
        interval:ms:100 /!@live/ {{ @live = 1; printf("recording\\n"); }}"""
    # It needs tracefs, and mounting that stays private to it.
    script = ('mountpoint -q /sys/kernel/debug || mount -t debugfs none /sys/kernel/debug; '
              'exec bpftrace -B none "$@"')
    return ["unshare", "--mount", "sh", "-c", script, "sh", "-p", target.pid, "-e", program]


def working_floors(target: Target) -> dict[str, list[str]]:
    floors = {}
    for method in ("session", "multi", "single"):
        with contextlib.suppress(ChildProcessError), attached(floor(target, method)):
            floors[f"floor {method}"] = floor(target, method)
    return floors


def measure_added_times(target: Target) -> tuple[dict[str, float], list[Run]]:
    """The median over interleaved rounds of the nanoseconds that each tool adds to a call."""
    floors = working_floors(target)
    without_stacks = gpuobs(target, "--stacks", "none")
    setups = {name: (command, "driver") for name, command in floors.items()} | {
        "driver": (without_stacks, "driver"),
        "opencl": (without_stacks, "opencl"),
        "bpftrace": (bpftrace(target), "opencl"),
        "runtime": (without_stacks, "runtime"),
        "driver with stacks": (gpuobs(target), "driver"),
        "runtime with stacks": (gpuobs(target), "runtime"),
        "entry only": (gpuobs(target, "--stacks", "none", "--entry-only"), "driver"),
    }
    samples = defaultdict(list)
    runs = []
    for _ in range(ROUNDS):
        for name, (command, kind) in setups.items():
            _, bare_ns = target.run(kind, 20)
            with attached(command) as run:
                calls, traced_ns = target.run(kind, ROUND_MS)
            samples[name].append(traced_ns - bare_ns)
            if name in floors:
                continue
            seen = run.number(r"@calls: (\d+)") if name == "bpftrace" else run.recorded()
            if seen != calls:
                sys.exit(f"bench: {name} saw {seen} of {calls} calls")
            if name != "bpftrace":
                runs.append(run)
    added = {name: statistics.median(values) for name, values in samples.items()}
    added["floor"] = min(added[name] for name in floors)
    return added, runs


def memory_mb(pid: int) -> float:
    """Peak resident memory, which has the mapped rings, plus the other BPF maps and the programs."""
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    assert peak
    total = int(peak[1]) * 1024
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with contextlib.suppress(FileNotFoundError):
            info = dict(re.findall(r"(\w+):\s*(\S+)", path.read_text()))
            is_ring = info.get("map_type") == "27"
            total += 0 if is_ring else int(info.get("memlock", 0))
    return total / 1e6


def row(what: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else "met" if met else "MISSED"
    print(f"{what:<50}{figure:<38}{target:<22}{verdict}".rstrip(), flush=True)


def report_added_times(added: dict[str, float]) -> None:
    def ratio_row(what: str, name: str, limit: float | None = None) -> None:
        ratio = added[name] / added["floor"]
        row(what, f"{added[name]:.0f} ns = {ratio:.2f} x floor",
            f"at most {limit} x" if limit else "", ratio <= limit if limit else None)

    row("Floor: empty entry and return probe on a push", f"{added['floor']:.0f} ns")
    ratio_row("Added time per call, --stacks none", "driver", 1.3)
    ratio_row("  with stacks", "driver with stacks")
    ratio_row("  with --entry-only", "entry only")
    gain = added["bpftrace"] / added["opencl"]
    row("The same on clEnqueueNDRangeKernel", f"{added['opencl']:.0f} ns")
    row("  bpftrace timing that call", f"{added['bpftrace']:.0f} ns = {gain:.1f} x gpuobs",
        "at least 3 x", gain >= 3)
    ratio_row("CUDA launch through runtime and driver", "runtime", 2)
    ratio_row("  with stacks", "runtime with stacks", 2)


def report_flat_out(target: Target) -> None:
    with attached(gpuobs(target)) as run:
        first_calls, _ = target.run("driver", 1000)
        time.sleep(1)
        first_mb = memory_mb(run.pid)
        more_calls, _ = target.run("driver", 10000)
        time.sleep(1)
        last_mb = memory_mb(run.pid)
    missing = first_calls + more_calls - run.recorded()
    lost = run.number(r"^lost: ([\d,]+) call")
    row("One thread flat out for 10 s", f"{more_calls:,} calls, {max(lost, missing)} lost",
        "none lost", lost == missing == 0)
    row("Collector memory, rings included", f"{first_mb:.1f} MB after {first_calls:,} calls",
        "at most 100 MB", first_mb <= 100)
    row("  after ten times as many more", f"{last_mb:.1f} MB", "no more",
        round(last_mb, 1) <= round(first_mb, 1))


def report_size(target: Target) -> None:
    for what, kind in (("Trace size with arguments and stacks, mixed calls", "mixed"),
                       ("  one launch repeated", "driver")):
        with attached(gpuobs(target)) as run:
            target.run(kind, 2000)
        size = TRACE.stat().st_size / run.recorded()
        row(what, f"{size:.1f} bytes per call", "at most 12", size <= 12)


def report_latency(what: str, runs: list[Run], seconds_of: Callable[[Run], float]) -> None:
    seconds = [seconds_of(run) for run in runs]
    row(what, f"median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s",
        "at most 0.5 s", max(seconds) <= 0.5)


def main() -> None:
    target = Target()
    try:
        added, runs = measure_added_times(target)
        print(runs[0].output.splitlines()[0].split("(")[-1].split(")")[0], end="\n\n")
        report_added_times(added)
        report_flat_out(target)
        report_size(target)
        report_latency("From start to `recording`", runs, lambda run: run.start_s)
        report_latency("From Ctrl-C to exit", runs, lambda run: run.stop_s)
    finally:
        target.process.kill()
        TRACE.unlink(missing_ok=True)
        SCRATCH.rmdir()


if __name__ == "__main__":
    main()
