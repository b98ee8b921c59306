"""A job's side of its talk with the harness.

It says `ready` when it has warmed up. Then each line of its input names a phase, and perhaps a file
for that phase's profile in Chrome's trace format. It runs the phase, and says `result TEXT`.
"""
from __future__ import annotations

import sys
from pathlib import Path
from typing import Callable

Phase = Callable[[], str]

# A loop of launches; replays of a graph from the warm-up; a capture, and replays of that.
PHASES = ("loop", "old_graph", "new_graph")
# A third run repeats these with the agent, which cannot share CUPTI with the profiler.
TIMED_PHASES = PHASES[:2]
REPLAYS = 100


def serve(phases: dict[str, Phase], profile: Callable[[Phase, Path], str]) -> None:
    print("ready", flush=True)
    for line in sys.stdin:
        name, _, path = line.rstrip("\n").partition(" ")
        print("result", profile(phases[name], Path(path)) if path else phases[name](), flush=True)
