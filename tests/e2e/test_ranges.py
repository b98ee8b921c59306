"""Ranges: NVTX's real shared library, and a stand-in for ROCTx."""
import pytest

from conftest import skip_outside_ci
from tools.scripts import record_script
from tools.session import ROOT

ROCTX = ["libcuda.so.1", "libroctx64.so"]


@pytest.fixture(params=["nvtx-13/lib/libnvtx3interop.so.1", "nvtx-12/lib/libnvToolsExt.so.1"])
def nvtx(request):
    path = ROOT / "build/runtimes" / request.param
    if not path.exists():
        skip_outside_ci(f"{path} is not installed")
    return ["libcuda.so.1", path]


def tree(trace):
    """Each slice's name, its parent's, and why it is incomplete."""
    slices = {each.id: each for each in trace.slices("s.category in ('range', 'launch', 'sync')")}
    return [
        (each.name, each.parent_id is not None and slices[each.parent_id].name)
        + ((each.args["incomplete"],) if "incomplete" in each.args else ())
        for each in slices.values()
    ]


def test_pushed_ranges_hold_the_calls_inside_them(each_method):
    run, trace = record_script(
        each_method,
        """
        c.roctxRangePushA("before the attach")
        ready()
        c.roctxRangePushA("step")
        c.roctxRangePushA("forward")
        launch("a")
        c.roctxRangePop()
        in_thread(lambda: launch("other_thread"))
        c.roctxMarkA("half way")
        c.roctxRangePop()
        c.roctxRangePop()
        launch("b")
        c.roctxRangePushA("never popped")
        """,
        *ROCTX,
    )
    assert tree(trace) == [
        ("step", False),
        ("forward", "step"),
        ("a", "forward"),
        ("other_thread", False),
        ("half way", "step"),
        ("b", False),
        ("never popped", False, "its thread ended first"),
    ]
    assert trace.calls("range")[0].args == {"call": "roctxRangePushA", "api": "roctx"}
    assert run.number(r"^(\d+) calls in") == 3
    assert "4 ranges" in run.stderr


def test_started_ranges_may_overlap_and_change_threads(session):
    _, trace = record_script(
        session,
        """
        first, second = c.roctxRangeStartA("first"), c.roctxRangeStartA("second")
        in_thread(lambda: c.roctxRangeStop(first))
        launch("a")
        c.roctxRangeStop(second)
        c.roctxRangeStop(999)
        """,
        *ROCTX,
    )
    (first, second), [launch] = trace.calls("range"), trace.calls("launch")
    assert (first.name, second.name, first.track) == ("first", "second", "ranges")
    assert second.ts < first.ts + first.dur < launch.ts < second.ts + second.dur
    assert (
        trace.value(
            "select count(*) from slice s join process_track t on t.id = s.track_id"
            f" join process p using (upid) where p.pid = {launch.pid}"
            " and s.category != 'off_cpu'"
        )
        == 2
    )


def test_ranges_that_do_not_nest_leave_the_calls_as_they_are(session):
    _, trace = record_script(
        session,
        """
        c.roctxRangePushA("ends inside")
        in_call(lambda: (c.roctxRangePop(), launch("a")))
        in_call(lambda: c.roctxRangePushA("begins inside"))
        launch("b")
        c.roctxRangePop()
        in_call(lambda: (c.roctxRangePushA("inside"), launch("c"), c.roctxRangePop()))
        """,
        *ROCTX,
    )
    overlaps, wait = "it overlaps a call or another range", "cuStreamSynchronize"
    assert tree(trace) == [
        ("ends inside", False, overlaps),
        (wait, "ends inside"),
        ("a", wait),
        (wait, False),
        ("begins inside", wait, overlaps),
        ("b", False),
        (wait, False),
        ("inside", wait),
        ("c", "inside"),
    ]
    assert all(call.args["result"] == 0 for call in trace.calls("sync"))


def test_bad_texts_and_too_many_ranges(session):
    run, trace = record_script(
        session,
        """
        import mmap
        pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
        pages.write(b"x" * len(pages))
        end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
        ctypes.CDLL(None).mprotect(ctypes.c_void_p(end), mmap.PAGESIZE, 0)
        for text in (0, 0x10, end - 5, b"caf\\xe9", "y" * 20000):
            c.roctxRangePushA(text)
            c.roctxRangePop()
        for _ in range(130):
            c.roctxRangePushA("deep")
        for _ in range(129):
            c.roctxRangePop()
        launch("a")
        c.roctxRangePop()
        """,
        *ROCTX,
        may_have_losses=True,
    )
    ranges = trace.calls("range")
    assert [each.name for each in ranges] == (
        ["roctxRangePushA"] * 3 + ["caf\\xe9", "y" * 16383 + "..."] + ["deep"] * 128
    )
    assert trace.calls("launch")[0].parent_id == ranges[5].id
    assert run.number(r"a table was full: (\d+)") == 2


def test_real_nvtx_library(session, nvtx):
    _, trace = record_script(
        session,
        """
        import struct
        def attributes(text, kind=1):
            global kept
            kept = ctypes.create_string_buffer(text)
            return struct.pack("HH28xi4xQ", 3, 48, kind, ctypes.addressof(kept))
        c.nvtxRangePushA("plain")
        c.nvtxDomainRangePushEx(0, attributes(b"with attributes"))
        c.nvtxRangePushEx(attributes("wide".encode("utf-32-le"), kind=2))
        launch("a")
        c.nvtxRangePop()
        c.nvtxDomainRangePop(0)
        c.nvtxMarkEx(attributes(b"mark"))
        c.nvtxRangePop()
        c.nvtxRangeEnd(c.nvtxRangeStartA("alone"))
        first, second = c.nvtxRangeStartA("one"), c.nvtxRangeStartA("two")
        assert first == second
        c.nvtxRangeEnd(first)
        c.nvtxRangeEnd(second)
        """,
        *nvtx,
    )
    same_id = "this may be the end of another range with its id"
    assert tree(trace) == [
        ("plain", False),
        ("with attributes", "plain"),
        ("nvtxRangePushEx", "with attributes"),
        ("a", "nvtxRangePushEx"),
        ("mark", "plain"),
        ("alone", False),
        ("one", False, same_id),
        ("two", False, same_id),
    ]
