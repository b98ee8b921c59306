"""Measures what following threads costs a target, and the processes beside it.

Usage: host.py BUILD_FOLDER. docs/host.md explains each row.
"""
import shutil
import statistics

from run import BUILD, SCRATCH, Target, attached, gpuobs, row

ROUNDS = 11
TRIES = 60
TRY_MS = 2
SAMPLE_HZ = 10000
SWITCHES = [BUILD / "tests/bench/switches"]


def try_often(program: Target, kind: str) -> list[float]:
    return [program.run(kind, TRY_MS)[1] for _ in range(TRIES)]


def calm(times_ns: list[float]) -> float:
    """A busy sibling core changes a switch by more than gpuobs does."""
    return statistics.quantiles(times_ns, n=50)[0]


def compare(command: list[str], programs: list[Target], kind: str) -> list[tuple[float, float]]:
    """For each program: the time without the tool, and what the tool adds to it."""
    off: list[list[float]] = [[] for _ in programs]
    on: list[list[float]] = [[] for _ in programs]
    for _ in range(ROUNDS):
        for program, times in zip(programs, off):
            times += try_often(program, kind)
        with attached(command):
            for program, times in zip(programs, on):
                times += try_often(program, kind)
    return [(calm(bare), calm(traced) - calm(bare)) for bare, traced in zip(off, on)]


def measure_switches(target: Target, bystander: Target) -> None:
    (bare_ns, target_ns), (_, bystander_ns) = compare(gpuobs(target), [target, bystander], "switch")
    row("A context switch without gpuobs", f"{bare_ns:.0f} ns")
    row("  added to a target's", f"{target_ns:.0f} ns")
    row("  added to another process's", f"{bystander_ns:.0f} ns")
    if not shutil.which("perf"):
        return
    # The other way to follow a target: events of its own, here without any stack.
    events = f"-e context-switches -c 1 --switch-events -o /dev/null -p {target.pid}"
    perf = ["sh", "-c", f"(sleep 0.5; echo recording) & exec perf record -q {events}"]
    [(_, perf_ns)] = compare(perf, [target], "switch")
    row("  added to a target's by perf's own events", f"{perf_ns:.0f} ns")


def measure_samples(target: Target, bystander: Target) -> None:
    command = gpuobs(target, "--cpu-sample", str(SAMPLE_HZ))
    results = compare(command, [target, bystander], "compute")
    for who, (bare_ns, added_ns) in zip(("a target", "another process"), results):
        each_us = added_ns / (bare_ns + added_ns) * 1e6 / SAMPLE_HZ
        row(f"A tick of --cpu-sample in {who}", f"{each_us:.1f} us")


def main() -> None:
    target, bystander = Target(SWITCHES), Target(SWITCHES)
    try:
        measure_switches(target, bystander)
        measure_samples(target, bystander)
    finally:
        target.close()
        bystander.close()
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
