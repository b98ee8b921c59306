"""Measures `gpuobs convert` on 1 GB of the PyTorch profiler's JSON, beside gzip alone.

Usage: convert.py BUILD_FOLDER [MEGABYTES]. docs/performance.md explains each row.
"""
import shutil
import statistics
import subprocess
import sys
from pathlib import Path

from report import Run, timed
from run import BUILD, SCRATCH, row

ROUNDS = 3
MEGABYTES = sys.argv[2] if len(sys.argv) > 2 else "1000"
LEAST_MB_PER_S = 100
MOST_MB = 300
MOST_OF_GZIPPED = 0.5


def write(path: Path, *command: str | Path) -> float:
    """Returns the size in MB."""
    with open(path, "wb") as file:
        subprocess.run(command, stdout=file, check=True)
    return path.stat().st_size / 1e6


def convert(source: Path, trace: Path) -> Run:
    """Its messages would break up the table."""
    quietly = 'exec "$@" 2>/dev/null'
    return timed("sh", "-c", quietly, "sh", BUILD / "gpuobs", "convert", source, "-o", trace)


def measure() -> None:
    plain, packed, trace = SCRATCH / "job.json", SCRATCH / "job.json.gz", SCRATCH / "job.pftrace"
    plain_mb = write(plain, BUILD / "tests/bench/kineto_job", MEGABYTES)
    packed_mb = write(packed, "gzip", "-c", plain)
    floors, from_plain, from_packed = [], [], []
    for _ in range(ROUNDS):
        floors.append(timed("gzip", "-dc", packed))
        from_packed.append(convert(packed, trace))
        from_plain.append(convert(plain, trace))

    def rate_of(runs: list[Run]) -> float:
        return plain_mb / statistics.median(run.wall_s for run in runs)

    def speed_of(runs: list[Run]) -> str:
        cpu_s = statistics.median(run.cpu_s for run in runs)
        return f"{rate_of(runs):.0f} MB/s, {cpu_s:.1f} s of CPU"

    for what, runs in [
        (f"Convert {plain_mb:,.0f} MB of Kineto JSON", from_plain),
        ("  the same from .json.gz", from_packed),
    ]:
        target = f"at least {LEAST_MB_PER_S} MB/s"
        row(what, speed_of(runs), target, rate_of(runs) >= LEAST_MB_PER_S)
    row("  gzip -d alone", speed_of(floors))
    peak_mb = max(run.peak_mb for run in from_plain + from_packed)
    row("  its peak memory", f"{peak_mb:.0f} MB", f"at most {MOST_MB} MB", peak_mb <= MOST_MB)
    trace_mb = trace.stat().st_size / 1e6
    row(
        "  its output, against the gzipped JSON",
        f"{trace_mb:.1f} of {packed_mb:.1f} MB, {trace_mb / packed_mb:.0%}",
        f"at most {MOST_OF_GZIPPED:.0%}",
        trace_mb <= MOST_OF_GZIPPED * packed_mb,
    )


def main() -> None:
    try:
        measure()
    finally:
        shutil.rmtree(SCRATCH)


if __name__ == "__main__":
    main()
