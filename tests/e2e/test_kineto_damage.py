"""JSON that profilers write wrongly is read as far as it can be, and nothing goes unsaid."""
import gzip
import json
import math

import pytest

from tools.kineto_files import complete, converted, document, event, flow, metadata, run_convert
from tools.reports import report_of

US = 1000
GOOD = [complete("cpu_op", "before", 1, 1), complete("cpu_op", "after", 90, 1)]
GOOD_SPANS = [("before", US, US), ("after", 90 * US, US)]


def raw(name="odd", args="", ts=5):
    return (
        f'{{"ph": "X", "cat": "cpu_op", "name": "{name}", "pid": 1, "tid": 1, "ts": {ts}, "dur": 1,'
        f' "args": {{{args}}}}}'
    )


def between_good(*events):
    """The first is on line 3. A lone surrogate from U+DC80 on stands for a byte."""
    return document([GOOD[0], *events, GOOD[1]]).encode(errors="surrogateescape")


def position(content, part):
    at = content.index(part)
    line = content.count(b"\n", 0, at) + 1
    return f"line {line}, byte {at}"


def test_names_are_mended_and_each_kind_of_mend_has_its_place(tmp_path):
    names = {
        '<string>({"device": "cpu", "name": "x"}): f': None,
        'say "a", "b"': None,
        'ends in "': None,
        "C:\\temp\\Users\\x.py(3): f": None,
        "C:\\dir\\": None,
        "tab\there, line\nthere\x01": None,
        "bad \udcff\udcc0 é": "bad \\xff\\xc0 é",
        "nul\0 \\u0000 \\ud800": "nul\\x00 \\u0000 \\ud800",
        '\\ud83d\\ude00 \\u00e9 \\"\\\\\\/': '😀 é "\\/',
    }
    content = between_good(*(raw(name, ts=5 + i) for i, name in enumerate(names)))
    with converted(tmp_path, content) as result:
        assert [name for name, *_ in result.spans()[1:-1]] == [
            read or written for written, read in names.items()
        ]
        firsts = [
            (b'"device"', "unescaped quote"),
            (b"\\Users", "unescaped backslashes"),
            (b"\there", "control character"),
            (b"\xff", "bad UTF-8"),
        ]
        for warning, (part, what) in zip(result.warnings, firsts, strict=True):
            assert warning.startswith(position(content, part) + ": ") and what in warning
        assert "2 more like it at line 4" in result.warnings[0]


def test_arguments_are_mended(tmp_path):
    args = (
        '"inputs": ["", ""a"", "[1, 2]"], "config": "{"a": "b", "c": "d"}", "empty": , '
        '"dtype": Float,, "a": 1 "b": [inf, -nan, 1e3,], "big": 123456789012345678901234567890, '
        '"rate": -inf'
    )
    with converted(tmp_path, between_good(raw(args=args))) as result:
        assert result.trace.value(
            "select real_value < -1e308 from args where key = 'debug.rate'"
        ), "it is no infinity"
        assert result.slices()[1][4] | {"rate": -math.inf} == {
            "inputs": '["","\\"a\\"","[1, 2]"]',
            "config": '{"a": "b", "c": "d"}',
            "empty": "null",
            "dtype": "Float",
            "a": 1,
            "b": '["inf","-nan",1e3]',
            "big": "123456789012345678901234567890",
            "rate": -math.inf,
        }
        kinds = ["unescaped quote", "comma", "missing value", "without quotes"]
        for warning, kind in zip(result.warnings, kinds, strict=True):
            assert warning.startswith("line 3, byte ") and kind in warning


def test_reading_goes_on_at_the_next_event(tmp_path):
    broken = ['{"ph": "X", "name": "half', "garbage", raw()[:-2], '{"ph": "X", "args": {"a": [1']
    broken += ["\0" * 5000, raw()[:50] + "\0" * 5000 + raw()[70:]]
    mixed = [each for i, text in enumerate(broken) for each in (text, raw(f"kept{i}", ts=5 + i))]
    content = between_good(*mixed)
    with converted(tmp_path, content) as result:
        assert [name for name, *_ in result.spans()[1:-1]] == [f"kept{i}" for i in range(6)]
        [warning] = result.warnings
        assert warning.startswith(position(content, broken[0].encode()) + ": damaged JSON; 5 more")
        skipped = sum(len(text + ",\n") for text in broken)
        assert "line 13 (byte" in warning and warning.endswith(f"skipped {skipped:,} bytes in all")


def test_damaged_metadata_costs_neither_the_events_nor_the_clock(tmp_path):
    content = document(GOOD, mine="@", baseTimeNanoseconds=7).replace('"@"', "{[}") + "[1]"
    with converted(tmp_path, content) as result:
        assert result.spans() == GOOD_SPANS
        assert result.trace.rows("select 1 from metadata where name glob '*baseTime*'") == [(1,)]
        assert "damaged JSON" in result.warnings[0]
        assert result.warnings[1].endswith("follows the end of the trace; skipped 3 bytes")


def test_lines_of_a_log_before_the_trace_are_skipped(tmp_path):
    banner = "[W1230 11:07:07 kineto_shim.cpp:415] Warning: {no GPU}\n12\n"
    with converted(tmp_path, banner + json.dumps({"traceEvents": GOOD}, indent=1)) as result:
        assert result.spans() == GOOD_SPANS
        assert result.warnings == [
            f"line 1, byte 0: something comes before the trace; skipped {len(banner)} bytes"
        ]


def test_a_cut_file_keeps_its_whole_events(tmp_path):
    content = document([*GOOD, raw()]).encode().partition(b'odd"')[0]
    start = content.splitlines()[-1]
    with converted(tmp_path, content) as result:
        assert result.spans() == GOOD_SPANS
        assert result.warnings == [
            f"line 4, byte {len(content) - len(start)}: the trace is cut off;"
            f" skipped {len(start)} bytes"
        ]


def test_a_bare_array_needs_no_end(tmp_path):
    with converted(tmp_path, json.dumps(GOOD)[:-1] + ",\n") as result:
        assert result.spans() == GOOD_SPANS
        assert [warning.partition(": ")[2] for warning in result.warnings] == [
            "the trace is cut off"
        ]


def test_a_cut_gzip_file_keeps_what_can_be_unpacked(tmp_path):
    packed = gzip.compress(document(raw(f"n{i}", ts=i) for i in range(3000)).encode())
    with converted(tmp_path, packed[: len(packed) // 2]) as result:
        spans = result.spans()
        assert len(spans) > 1000 and spans == [(f"n{i}", i * US, US) for i in range(len(spans))]
        assert "the trace is cut off" in result.warnings[0]


def test_events_that_cannot_be_shown_are_counted(tmp_path):
    odd = [
        ({"name": "nameless phase", "ts": 5}, 'without "ph" (nameless phase)'),
        (event("P", "c", "sample", 5), "not supported (P)"),
        (complete("cpu_op", "timeless", None, 1), 'usable "ts" (timeless)'),
        (complete("cpu_op", "unfinished", 5, -1), "as an instant"),
        (event("E", "c", "end", 6), "without a begin"),
        (event("B", "c", "begin", 80, tid=9), "without an end"),
        (flow("s", 1, 50, category="fwdbwd"), "a slice to bind to"),
        (event("C", "c", "level", 5, args={"a": "high"}), "no number (level)"),
        (metadata("num_cpus", 1, 1, number=2), "unknown kind (num_cpus)"),
    ]
    half = flow("s", 2, 1, category="fwdbwd")
    with converted(tmp_path, between_good(*(each for each, _ in odd), half)) as result:
        for line, (warning, (_, what)) in enumerate(zip(result.warnings, odd), 3):
            assert warning.startswith(f"line {line}, byte ") and what in warning
        assert result.warnings[len(odd) :] == [
            'skipped 1 flow with only one end, such as one of "fwdbwd" with id 2'
        ]
        assert [each[1:] for each in result.slices()[1:-1]] == [
            ("unfinished", 5 * US, 0, {"dur": -1}),
            ("begin", 80 * US, 11 * US, {"incomplete": "the trace has no end event for it"}),
        ]


def test_parts_of_events_that_are_lost_are_named(tmp_path):
    odd = [
        (flow("f", 7, 1) | {"args": {"why": 1}}, "arguments of a flow event (why)"),
        (complete("kernel", "stray", 7, 1, pid="GPUs"), "as a plain slice (stray)"),
        (raw('x", "name": "y'), "repeated key (y)"),
    ]
    with converted(tmp_path, between_good(*(each for each, _ in odd))) as result:
        for line, (warning, (_, what)) in enumerate(zip(result.warnings, odd, strict=True), 3):
            assert warning.startswith(f"line {line}, byte ") and what in warning


def test_the_converted_trace_remembers_what_was_lost(tmp_path):
    assert run_convert(tmp_path, between_good(raw())[:-60]).returncode == 0
    notices = report_of(tmp_path / "out.pftrace")["notices"]
    assert sum("not read: line 4" in each and "cut off" in each for each in notices) == 1


def test_negative_times_move_the_whole_trace(tmp_path):
    with converted(tmp_path, between_good(raw(ts=-2))) as result:
        assert result.spans() == [("odd", 0, US), ("before", 3 * US, US), ("after", 92 * US, US)]
        assert "all times were moved" in result.warnings[0]


def test_what_is_just_within_the_limits_is_kept(tmp_path):
    name, nested = "n" * (256 << 10), "[" * 64 + "]" * 64
    with converted(tmp_path, between_good(raw(name, f'"a": {nested}'))) as result:
        assert result.slices()[1][1:] == (name, 5 * US, US, {"a": nested})


REFUSED = {
    "deeper than the limit of 64 levels": lambda: between_good(raw(args='"a":' + "[" * 10**6)),
    "longer than the limit of 256 KiB": lambda: between_good(raw("n" * ((256 << 10) + 1))),
    "larger than the limit of 16 MiB": lambda: between_good(raw(args='"a": "' + "a" * (17 << 20))),
    "the limit of 65536 arguments": lambda: between_good(raw(args='"a":1,' * 70000)),
    "than the limit of 100000": lambda: json.dumps(
        [{"ph": "i", "ts": 1, "tid": tid} for tid in range(100_001)]
    ),
    'it has no "traceEvents" array': lambda: '{"schemaVersion": 1, "nodes": [{"name": "x"}]}',
    "holds no trace event that can be read": lambda: '[{"name": "x"}, {"name": "y"}]',
    "the trace is cut off": lambda: document(GOOD)[:70],
    "iconv -f UTF-16": lambda: document(GOOD).encode("utf-16"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_refusal_is_one_line_that_names_its_cause(tmp_path, cause):
    result = run_convert(tmp_path, REFUSED[cause]())
    [line] = result.stderr.splitlines()
    assert result.returncode == 1 and cause in line and "in.json" in line
    assert not (tmp_path / "out.pftrace").exists()


@pytest.mark.parametrize("piece", ['{"name":"', '{"ph":"X","name":"a"b', '"('])
def test_damage_that_repeats_takes_no_quadratic_time(tmp_path, piece):
    """Scanning on from each piece to the end would take hours."""
    content = document([GOOD[0], piece * 200_000, GOOD[1]])
    with converted(tmp_path, content) as result:
        assert result.spans() == GOOD_SPANS and result.warnings
