"""Loads traces in Perfetto's own trace processor."""
import atexit
import csv
import dataclasses
import functools
import io
import json
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

ZSTD_BATCH_TAG = b"\xaa\x08"
CALL_CATEGORIES = ("launch", "copy", "alloc", "free", "sync", "collective", "other")


def read_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def packets(data):
    """Yields each packet with its framing, and without. The data must be whole packets."""
    at = 0
    while at < len(data):
        assert data[at] == 0x0A, f"no packet starts at byte {at}"
        size, start = read_varint(data, at + 1)
        assert start + size <= len(data), f"the packet at byte {at} is cut short"
        yield data[at : start + size], data[start : start + size]
        at = start + size


def without_zstd(data):
    """Engines before v58 lack zstd, so the zstd program unpacks those batches, and no others."""
    parts = []
    for framed, packet in packets(data):
        if packet.startswith(ZSTD_BATCH_TAG):
            size, start = read_varint(packet, len(ZSTD_BATCH_TAG))
            assert start + size == len(packet) and size < 512_000
            framed = subprocess.run(
                ["zstd", "-dcq"], input=packet[start:], check=True, stdout=subprocess.PIPE
            ).stdout
            assert len(framed) > 1_000_000 or all(packets(framed))
        parts.append(framed)
    return b"".join(parts)


class ShellEngine:
    def __init__(self, path):
        self.path = path

    def query(self, sql):
        query_file = self.path.with_suffix(".sql")
        query_file.write_text(sql)
        output = subprocess.run(
            ["trace_processor_shell", "-q", query_file, self.path],
            check=True,
            stdout=subprocess.PIPE,
            text=True,
        ).stdout
        rows = [row for row in csv.reader(io.StringIO(output)) if row][1:]
        return [[self.cell(text) for text in row] for row in rows]

    @staticmethod
    def cell(text):
        if re.fullmatch(r"-?\d+\.\d+", text):
            return float(text)
        return None if text == "[NULL]" else int(text) if text.lstrip("-").isdigit() else text

    def close(self):
        pass


class WasmEngine:
    """A process takes several times as long to start as a trace to load, so each serves many."""

    idle_nodes = []

    def __init__(self, path):
        self.node = self.idle_nodes.pop() if self.idle_nodes else self.start_node()
        self.ask(load=str(path.absolute()))

    @staticmethod
    def start_node():
        script = Path(__file__).with_name("perfetto_engine.js")
        node = subprocess.Popen(
            ["node", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        atexit.register(node.communicate)
        return node

    def ask(self, **request):
        self.is_ready = False
        print(json.dumps(request), file=self.node.stdin, flush=True)
        reply = json.loads(self.node.stdout.readline())
        assert "error" not in reply, reply["error"]
        self.is_ready = True
        return reply["rows"]

    def query(self, sql):
        assert self.is_ready, "the engine has failed or is closed"
        return self.ask(query=sql)

    def close(self):
        if self.is_ready:
            self.is_ready = False
            self.idle_nodes.append(self.node)


def hexed(column):
    """The shell's CSV has no escapes, so free text crosses as hexadecimal."""
    return f"iif({column} is null, null, 'x' || hex({column}))"


def unhex(cell):
    return None if cell is None else bytes.fromhex(cell[1:]).decode()


@dataclasses.dataclass
class Slice:
    id: int
    ts: int
    dur: int
    category: str
    parent_id: int
    pid: int
    tid: int
    name: str
    track: str
    args: dict


@dataclasses.dataclass
class Frame:
    function: str  # None where no symbol covers it.
    module: str
    address: int
    file: str
    line: int

    @property
    def is_python(self):
        return self.file is not None and self.module.strip("/") == self.file.strip("/")


class Trace:
    def __init__(self, path, as_is=False):
        if not as_is:
            unpacked = path.with_suffix(".unpacked")
            unpacked.write_bytes(without_zstd(path.read_bytes()))
            path = unpacked
        self.engine = (ShellEngine if shutil.which("trace_processor_shell") else WasmEngine)(path)

    def rows(self, sql):
        return [tuple(row) for row in self.engine.query(sql)]

    def value(self, sql):
        [(value,)] = self.rows(sql)
        return value

    def texts(self, column, rest):
        return [unhex(cell) for cell, in self.rows(f"select {hexed(column)} {rest}")]

    def problems(self):
        return self.rows(
            "select name, idx, value from stats"
            " where severity in ('error', 'data_loss') and value > 0"
        )

    def slices(self, where):
        args = defaultdict(dict)
        for set_id, key, number, text in self.rows(
            f"""
                select arg_set_id, substr(key, 7), int_value, {hexed('string_value')} from args
                where key glob 'debug.*'
                  and arg_set_id in (select arg_set_id from slice s where {where})"""
        ):
            args[set_id][key] = number if text is None else unhex(text)
        return [
            Slice(*row[:7], unhex(row[7]), unhex(row[8]), args[row[9]])
            for row in self.rows(
                f"""
            select s.id, s.ts, s.dur, s.category, s.parent_id, p.pid, t.tid, {hexed('s.name')},
                   {hexed('track.name')}, s.arg_set_id
            from slice s join track on track.id = s.track_id
            left join thread_track tt on tt.id = s.track_id left join thread t using (utid)
            left join process p using (upid) where {where} order by s.ts"""
            )
        ]

    def calls(self, category=None):
        return self.slices(
            f"s.category = '{category}'" if category else f"s.category in {CALL_CATEGORIES}"
        )

    def gaps(self):
        return self.slices("s.category = 'gap'")

    def counts(self, category):
        return Counter(
            {
                unhex(name): count
                for name, count in self.rows(
                    f"select {hexed('name')}, count(*) from slice where category = '{category}'"
                    " group by name"
                )
            }
        )

    @functools.cached_property
    def callsites(self):
        """For each id: the parent's id, and the frame."""
        return {
            id: (parent, Frame(unhex(function) or None, unhex(module), address, unhex(file), line))
            for id, parent, function, module, address, file, line in self.rows(
                f"""
            select c.id, c.parent_id, {hexed('f.name')}, {hexed('m.name')}, f.rel_pc,
                   {hexed('s.source_file')}, s.line_number
            from stack_profile_callsite c join stack_profile_frame f on f.id = c.frame_id
            join stack_profile_mapping m on m.id = f.mapping
            left join stack_profile_symbol s using (symbol_set_id)"""
            )
        }

    @functools.cached_property
    def callsite_ids(self):
        return dict(
            self.rows("select slice_id, callsite_id from __intrinsic_track_event_callstacks")
        )

    def frames(self, call):
        """Innermost first."""
        frames, id = [], self.callsite_ids.get(call.id)
        while id is not None:
            id, frame = self.callsites[id]
            frames.append(frame)
        return frames

    def stack(self, call):
        return [(frame.function, frame.module) for frame in self.frames(call)]

    def functions(self, call):
        return [frame.function for frame in self.frames(call)]
