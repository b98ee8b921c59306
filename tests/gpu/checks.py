"""Compares what gpuobs recorded in one run of a job with what the profiler saw in another."""
from __future__ import annotations

import json
import re
from collections import Counter
from dataclasses import dataclass
from typing import Callable, Dict, Iterator, List

from job_protocol import REPLAYS
from recording import Recording, Slice

UNKNOWN = "(name unknown)"
COUNTERS = {"utilisation", "memory_used", "clock", "power", "temperature"}

# Of each run, in microseconds, by the kernel's full name.
Durations = Dict[str, List[float]]


@dataclass
class Verdict:
    claim: str
    holds: bool
    evidence: str = ""


@dataclass
class PhaseRuns:
    profiled_durations: Durations
    profiled_result: str
    recording: Recording
    recorded_result: str
    folded_stacks: str = ""

    @property
    def profiled_kernels(self) -> Counter[str]:
        return counts_of(self.profiled_durations)


def counts_of(durations: Durations) -> Counter[str]:
    return Counter({name: len(runs) for name, runs in durations.items()})


def kernels_in_profile(chrome_trace: str) -> Durations:
    """Copies and memsets have categories of their own."""
    events = json.loads(chrome_trace, strict=False)["traceEvents"]
    kernels: Durations = {}
    for event in events:
        if event.get("cat", "").lower() == "kernel":
            kernels.setdefault(event["name"], []).append(event["dur"])
    return kernels


def is_replay(launch: Slice) -> bool:
    return "GraphLaunch" in str(launch.args["call"])


def replays(recording: Recording) -> list[Slice]:
    return [launch for launch in recording.of("launch") if is_replay(launch)]


def kernel_launches(recording: Recording) -> list[Slice]:
    return [launch for launch in recording.of("launch") if not is_replay(launch)]


def full_name(launch: Slice) -> str:
    return str(launch.args.get("kernel", UNKNOWN))


def is_spelt_otherwise(profiled_name: str, name: str, short_name: str) -> bool:
    """The profiler leaves symbols over 1 KiB mangled, and nvcc wraps a lambda on the host."""
    last_part = short_name.rpartition("::")[2]
    if profiled_name.startswith("_Z"):
        return f"{len(last_part)}{last_part}" in profiled_name
    return "__nv_" in name and f"{last_part}<" in profiled_name


def by_comparable_name(
    profiled: Counter[str], runs: list[Slice]
) -> tuple[Counter[str], Counter[str]]:
    """Kernels with two spellings are compared by their short name."""
    profiled, recorded = profiled.copy(), Counter(map(full_name, runs))
    unmatched = {full_name(run): run.name for run in runs if full_name(run) not in profiled}
    for name, short_name in unmatched.items():
        shared_name = f"{short_name} (by its short name)"
        for other in [other for other in profiled if is_spelt_otherwise(other, name, short_name)]:
            if other not in recorded:
                profiled[shared_name] += profiled.pop(other)
        if shared_name in profiled:
            recorded[shared_name] += recorded.pop(name)
    return profiled, recorded


def differences(profiled: Counter[str], recorded: Counter[str]) -> str:
    rows = [
        f"{profiled[name]:>9} {recorded[name]:>9}  {name}"
        for name in sorted(profiled | recorded)
        if profiled[name] != recorded[name]
    ]
    heading = f"{'profiler':>9} {'gpuobs':>9}  kernel"
    return "\n".join([heading, *rows]) if rows else f"no differences in {len(profiled)} kernels"


def shares(launches: list[Slice], argument: str) -> str:
    counts = Counter(launch.args.get(argument, "(none)") for launch in launches)
    return "\n".join(
        f"{count:>9} {count / len(launches):>9.1%}  {argument} {value}"
        for value, count in counts.most_common()
    )


def compare_runs(profiled: Counter[str], runs: list[Slice]) -> Iterator[Verdict]:
    profiled, recorded = by_comparable_name(profiled, runs)
    expected = sum(profiled.values())
    yield Verdict(
        "as many kernels ran as the profiler saw",
        len(runs) == expected > 0,
        f"profiler {expected}, gpuobs {len(runs)}\n{shares(runs, 'call')}",
    )
    yield Verdict("no launch has a wrong name", set(recorded - profiled) <= {UNKNOWN})
    yield Verdict(
        "each kernel has the profiler's name and count",
        profiled == recorded and expected > 0,
        f"{differences(profiled, recorded)}\n{shares(runs, 'name_source')}",
    )


def check_loop(phase: PhaseRuns) -> Iterator[Verdict]:
    launches = kernel_launches(phase.recording)
    yield from compare_runs(phase.profiled_kernels, launches)
    yield Verdict(
        "stacks lead to the job's Python code",
        bool(re.search(r"[;.]loop \(.*_job\.py:", phase.folded_stacks)),
        shares(launches, "stack_cut"),
    )
    counters = phase.recording.counters
    yield Verdict(
        f"NVML gives {', '.join(sorted(COUNTERS))}",
        COUNTERS <= counters,
        f"recorded: {' '.join(sorted(counters))}",
    )


def check_old_graph(phase: PhaseRuns) -> Iterator[Verdict]:
    seen = replays(phase.recording)
    yield Verdict(
        f"each of {REPLAYS} replays says that its contents are unknown",
        [(launch.args.get("kernels"), launch.args.get("kernel_count")) for launch in seen]
        == [("unknown", None)] * REPLAYS,
        shares(seen, "kernels"),
    )


def check_new_graph(phase: PhaseRuns) -> Iterator[Verdict]:
    launches, seen = kernel_launches(phase.recording), replays(phase.recording)
    captured = [launch for launch in launches if launch.args.get("captured")]
    eager = [launch for launch in launches if not launch.args.get("captured")]
    yield from compare_runs(phase.profiled_kernels, eager + captured * len(seen))
    yield Verdict(
        f"each of {REPLAYS} replays holds the kernels that were captured",
        bool(captured)
        and [launch.args.get("kernel_count") for launch in seen] == [len(captured)] * REPLAYS
        and all(
            launch.name in str(replay.args.get("kernels"))
            for replay in seen
            for launch in captured
            if "kernel" in launch.args
        ),
        f"{len(captured)} captured\n{shares(seen, 'kernel_count')}\n{shares(seen, 'kernels')}",
    )


CHECKS: dict[str, Callable[[PhaseRuns], Iterator[Verdict]]] = {
    "loop": check_loop,
    "old_graph": check_old_graph,
    "new_graph": check_new_graph,
}


def check_harmless_and_whole(phase: PhaseRuns) -> Iterator[Verdict]:
    lost = phase.recording.lost_events
    gaps = phase.recording.of("gap") + phase.recording.of("device_gap")
    yield Verdict(
        "the job's results are unchanged",
        phase.recorded_result == phase.profiled_result,
    )
    yield Verdict(
        "nothing is lost or unobserved",
        not lost and not gaps,
        "\n".join([f"{lost} events lost"] * bool(lost) + [f"{gap.args}" for gap in gaps]),
    )


def check_phase(name: str, phase: PhaseRuns) -> Iterator[Verdict]:
    yield from check_harmless_and_whole(phase)
    yield from CHECKS[name](phase)
