"""Device work in a trace, and the agent as another process sees it."""
import bisect
import dataclasses
import os
import re
import struct
import subprocess
from collections import defaultdict
from pathlib import Path

from tools.session import GPUOBS, WORKLOADS
from tools.trace_processor import hexed, unhex

TIMED = ["--device-timing"]
OPENCL = WORKLOADS / "timed_opencl"
# Offsets in user/agent/protocol.h.
HOOKS, AWAKE_UNTIL, SESSION, HEAD, HEADER_BYTES = 24, 64, 72, 192, 64 << 10


def agent_variables(*args, **own):
    printed = subprocess.check_output([GPUOBS, "env", *args], text=True, env=os.environ | own)
    return dict(line.split("=", 1) for line in printed.splitlines())


def with_agent(**own):
    return os.environ | own | agent_variables(**own)


def agent_memory(pid):
    maps = Path(f"/proc/{pid}/maps").read_text()
    [addresses] = re.findall(r"^(\S+) .* /memfd:gpuobs-agent", maps, re.MULTILINE)
    return Path(f"/proc/{pid}/map_files/{addresses}")


def header_word(pid, offset):
    with agent_memory(pid).open("rb") as memory:
        return struct.unpack("Q", os.pread(memory.fileno(), 8, offset))[0]


def is_dormant(pid):
    return header_word(pid, AWAKE_UNTIL) == 0


@dataclasses.dataclass
class Work:
    id: int
    ts: int
    dur: int
    pid: int
    name: str
    track: str
    args: dict
    calls: list = dataclasses.field(default_factory=list)
    waits: list = dataclasses.field(default_factory=list)

    def shape(self, name):
        sizes = [self.args.get(f"launch.{name}_size.{axis}") for axis in "xyz"]
        return ",".join(map(str, sizes)) if sizes[0] else None


def device_work(trace):
    """In order of time, each with the calls that lead to it, and the waits that it ended."""
    args = defaultdict(dict)
    for set_id, key, number, text in trace.rows(
        f"""select arg_set_id, key, int_value, {hexed('string_value')} from args
        where not key glob 'render_*' and not key glob 'command_*' and not key glob 'debug.*'"""
    ):
        args[set_id][key] = number if text is None else unhex(text)
    work = {
        row[0]: Work(*row[:4], unhex(row[4]), unhex(row[5]), args[row[6]])
        for row in trace.rows(
            f"""select s.id, ts, dur, pid, {hexed('s.name')}, {hexed('t.name')}, s.arg_set_id
            from gpu_slice s join track t on t.id = track_id join process using (upid)
            order by ts"""
        )
    }
    calls = {call.id: call for call in trace.calls()}
    for start, end in trace.rows("select slice_out, slice_in from flow"):
        if end in work:
            work[end].calls.append(calls[start])
        elif start in work:
            work[start].waits.append(calls[end])
    return list(work.values())


def device_gaps(trace):
    return trace.slices("s.category = 'device_gap'")


def gap_reasons(trace):
    return [gap.args["reason"].removeprefix("device times: ") for gap in device_gaps(trace)]


def launches_with_work(trace):
    """Checks that each launch has one slice of its own kernel after it, and returns the pairs."""
    work = device_work(trace)
    pairs = [(call, each) for each in work for call in each.calls if call.category == "launch"]
    assert sorted(call.id for call, _ in pairs) == sorted(c.id for c in trace.calls("launch"))
    for call, each in pairs:
        assert each.calls == [call] and each.ts >= call.ts and each.pid == call.pid
        assert (each.name, each.shape("grid")) == (call.name, call.args.get("grid"))
    return pairs


def own_times(output, pairs):
    """For each pair, the start and duration that timed_opencl has printed for that launch."""
    printed = defaultdict(list)
    for line in re.findall(r"^ran (.*)", output, re.MULTILINE):
        tid, *times = map(int, line.split())
        printed[tid].append(times)
    for call, _ in pairs:
        runs = printed[call.tid]
        yield runs[bisect.bisect(runs, call.ts, key=lambda run: run[0]) - 1][1:]


def assert_durations_agree(output, pairs):
    assert pairs
    for (_, work), (_, duration) in zip(pairs, own_times(output, pairs)):
        assert abs(work.dur - duration) <= duration / 100
