"""Compares the device times of a run with the agent with the profiler's, from another run."""
from __future__ import annotations

from collections import Counter, defaultdict
from statistics import median
from typing import Iterator

from checks import (
    Durations,
    PhaseRuns,
    Verdict,
    check_harmless_and_whole,
    counts_of,
    differences,
    is_spelt_otherwise,
    kernel_launches,
    replays,
)
from recording import DeviceKernel, Recording

# Both read CUPTI's records, so only the runs differ: in the GPU's clock rate, and in its caches.
# Older profilers round to a microsecond. A wrong field, unit or clock is off by much more.
TOLERANCE, TOLERANCE_US = 0.25, 1


def by_comparable_name(
    profiled: Durations, kernels: list[DeviceKernel]
) -> tuple[Durations, Durations]:
    """Kernels with two spellings are compared by their short name."""
    short_names = {kernel.full_name: kernel.short_name for kernel in kernels}
    shared_names = {
        spelling: f"{short_name} (by its short name)"
        for name, short_name in short_names.items()
        for other in profiled
        if name not in profiled
        and other not in short_names
        and is_spelt_otherwise(other, name, short_name)
        for spelling in (name, other)
    }
    theirs: Durations = defaultdict(list)
    ours: Durations = defaultdict(list)
    for name, durations in profiled.items():
        theirs[shared_names.get(name, name)] += durations
    for kernel in kernels:
        ours[shared_names.get(kernel.full_name, kernel.full_name)].append(kernel.duration_ns / 1000)
    return theirs, ours


def check_arrows(recording: Recording) -> Iterator[Verdict]:
    kernels = Counter(kernel.work_id for kernel in recording.device_kernels)
    launched, replayed = (
        Counter(sum(kernels[each] for each in call.work_ids) for call in calls)
        for calls in (kernel_launches(recording), replays(recording))
    )
    reached = sum(count * calls for count, calls in (launched + replayed).items())
    rows = [
        f"{calls:>9} {what} with {count} on the device"
        for what, counts in (("launches", launched), ("replays", replayed))
        for count, calls in sorted(counts.items())
    ]
    yield Verdict(
        "each launch has one device slice, each replay has some, and no slice is left over",
        set(launched) <= {1} and 0 not in replayed and reached == len(recording.device_kernels) > 0,
        "\n".join([*rows, f"{len(recording.device_kernels):>9} kernels on the device in all"]),
    )


def check_durations(profiled: Durations, recorded: Durations) -> Iterator[Verdict]:
    rows, agreements = [f"{'profiler':>9} {'gpuobs':>9}  median in microseconds"], []
    for name in sorted(profiled.keys() & recorded.keys()):
        theirs, ours = median(profiled[name]), median(recorded[name])
        agreements.append(abs(ours - theirs) <= TOLERANCE * theirs + TOLERANCE_US)
        rows.append(f"{theirs:>9.1f} {ours:>9.1f}  {'' if agreements[-1] else 'DIFFERS: '}{name}")
    yield Verdict(
        f"each kernel's duration is the profiler's, within {TOLERANCE:.0%} and {TOLERANCE_US} us",
        bool(agreements) and all(agreements),
        "\n".join(rows),
    )


def check_timed_phase(phase: PhaseRuns) -> Iterator[Verdict]:
    yield from check_harmless_and_whole(phase)
    yield from check_arrows(phase.recording)
    theirs, ours = by_comparable_name(phase.profiled_durations, phase.recording.device_kernels)
    yield Verdict(
        "each kernel has as many device slices as the profiler saw",
        counts_of(theirs) == counts_of(ours),
        differences(counts_of(theirs), counts_of(ours)),
    )
    yield from check_durations(theirs, ours)
