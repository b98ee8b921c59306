"""Writes JSON as Kineto does, converts it, and gives what Perfetto then holds."""
import contextlib
import dataclasses
import json
import subprocess
from collections import defaultdict

from tools.session import GPUOBS, TIMEOUT_S
from tools.trace_processor import Trace, hexed, unhex

PID = 4100
BASE_NS = 1790857026000000000


def event(phase, category, name, ts, pid=PID, tid=PID, **more):
    return {"ph": phase, "cat": category, "name": name, "pid": pid, "tid": tid, "ts": ts} | more


def complete(category, name, ts, dur, pid=PID, tid=PID, **args):
    return event("X", category, name, ts, pid, tid, dur=dur, args=args)


def flow(phase, id, ts, pid=PID, tid=PID, category="ac2g", name=None):
    binding = {"bp": "e"} if phase == "f" else {}
    return event(phase, category, name or category, ts, pid, tid, id=id, **binding)


def metadata(kind, pid, tid, **args):
    return {"name": kind, "ph": "M", "ts": 0, "pid": pid, "tid": tid, "args": args}


def document(events, **facts):
    """One event a line, from the second on. An event may be text already."""
    lines = [each if isinstance(each, str) else json.dumps(each) for each in events]
    head = json.dumps({"schemaVersion": 1} | facts)[:-1]
    return head + ', "traceEvents": [\n' + ",\n".join(lines) + '\n], "traceName": "t.json"}\n'


@dataclasses.dataclass
class Converted:
    trace: Trace
    warnings: list

    def spans(self):
        """Name, start and duration of all that came from the JSON, in order of time."""
        return [(name, ts, dur) for _, name, ts, dur, _ in self.slices()]

    def slices(self):
        """Each as category, name, start, duration and arguments."""
        args = defaultdict(dict)
        for set_id, key, kind, integer, real, text in self.trace.rows(
            f"""select arg_set_id, {hexed('substr(key, 7)')}, value_type, cast(int_value as text),
                real_value, {hexed('string_value')} from args where key glob 'debug.*'"""
        ):
            args[set_id][unhex(key)] = (
                unhex(text) if kind == "string" else real if kind == "real" else int(integer)
            )
        return [
            (unhex(category) or "", unhex(name) or "", int(ts), dur, args[set_id])
            for category, name, ts, dur, set_id in self.trace.rows(
                f"""select {hexed("ifnull(extract_arg(arg_set_id, 'category'), category)")},
                    {hexed('name')}, cast(ts as text), dur, arg_set_id from slice
                    where ifnull(category, '') not in ('notice', 'warning')
                    order by ts, dur desc, name"""
            )
        ]

    def arrows(self):
        return sorted(
            self.trace.rows(
                "select a.name, b.name from flow join slice a on a.id = slice_out"
                " join slice b on b.id = slice_in"
            )
        )

    def counters(self):
        return self.trace.rows(
            "select name, ts, value from counter join counter_track t on t.id = track_id"
            " order by name, ts"
        )


def run_convert(folder, content, **options):
    source = folder / "in.json"
    source.write_bytes(content if isinstance(content, bytes) else content.encode())
    command = [GPUOBS, "convert", source, "-o", folder / "out.pftrace"]
    return subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S, **options)


@contextlib.contextmanager
def converted(folder, content):
    result = run_convert(folder, content)
    assert result.returncode == 0, result.stderr
    trace = Trace(folder / "out.pftrace")
    assert trace.problems() == []
    lines = [line for line in result.stderr.splitlines() if "warning" in line]
    yield Converted(trace, [line.partition("in.json")[2].removeprefix(": ") for line in lines])
    trace.engine.close()
