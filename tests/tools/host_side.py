"""Reads time off the CPU and samples from a trace."""
import dataclasses
import re
from collections import Counter
from pathlib import Path

from tools.session import ROOT, WORKLOADS

STALLS = ROOT / "tests/workloads/stalls.py"
ON_CPU = WORKLOADS / "on_cpu"
PLANTED = {
    number: found[1]
    for number, line in enumerate(STALLS.read_text().splitlines(), 1)
    if (found := re.search(r"# planted: (\w+)", line))
}
STALL_NS = 200e6


def absences(trace, tid=None):
    found = trace.slices("s.category = 'off_cpu'")
    return [absence for absence in found if tid in (None, absence.args["tid"])]


def place_of(absence):
    """The mark on its innermost line in stalls.py, or None."""
    lines = re.findall(r"stalls\.py:(\d+)\)", absence.args.get("stack", ""))
    return PLANTED.get(int(lines[-1])) if lines else None


def time_by_reason(found, place):
    times_ns = Counter()
    for absence in found:
        if place_of(absence) == place:
            times_ns[absence.name] += absence.dur
    return times_ns


def assert_stalled(found, place, reason, least_ns=STALL_NS / 2):
    """On a busy machine, any stall may end in a wait for a CPU."""
    times_ns = time_by_reason(found, place)
    assert times_ns[reason] >= least_ns, times_ns
    blocked = [name for name, _ in times_ns.most_common() if name != "preempted"]
    assert reason == "preempted" or blocked[0] == reason or place == "gil", times_ns


@dataclasses.dataclass
class Sample:
    pid: int
    tid: int
    is_in_kernel: bool
    frames: list

    @property
    def functions(self):
        return [frame.function for frame in self.frames]


def samples(trace):
    def frames_from(id):
        while id is not None:
            id, frame = trace.callsites[id]
            yield frame

    return [
        Sample(pid, tid, mode == "kernel", list(frames_from(callsite)))
        for pid, tid, mode, callsite in trace.rows(
            "select pid, tid, cpu_mode, callsite_id from perf_sample"
            " join thread using (utid) join process using (upid)"
        )
    ]


def scheduler_links(pid):
    infos = []
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        try:
            infos.append(path.read_text())
        except FileNotFoundError:
            pass
    return sum("sched_switch" in info for info in infos)
