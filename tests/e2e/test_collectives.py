"""Collectives on the NCCL stand-in. The real library's arguments are in test_probe_tables.py."""
from tools.scripts import record_script, record_with_a_full_ring

LIBRARIES = ["libcuda.so.1", "libnccl.so.2"]
HELPERS = """
        class Id(ctypes.Structure):
            _fields_ = [("words", ctypes.c_uint64 * 16)]
        def init(rank, ranks):
            return made(c.ncclCommInitRank, ranks, Id(), rank)
        def all_reduce(comm):
            c.ncclAllReduce(0, 0, 1000, 9, 0, comm, 0x50)"""


def numbering(trace):
    return [
        tuple(call.args.get(key) for key in ("sequence", "sequence_relative", "rank", "ranks"))
        for call in trace.calls("collective")
    ]


def test_arguments_and_nesting(each_method):
    run, trace = record_script(
        each_method,
        HELPERS
        + """
        comm = init(3, 8)
        all_reduce(comm)
        c.ncclGroupStart()
        c.ncclBroadcast(0, 0, 5, 8, 2, comm, 0x50)
        c.ncclSend(0, 7, 2, 4, comm, 0x50)
        c.ncclGroupEnd()
        """,
        *LIBRARIES,
    )
    init, group = trace.calls("other")
    assert (init.args["rank"], init.args["ranks"]) == (3, 8)
    common = {"api": "nccl", "communicator": init.args["communicator"], "stream": 0x50, "result": 0}
    common |= {"rank": 3, "ranks": 8, "sequence_relative": 0}
    collectives = trace.calls("collective")
    assert [call.args for call in collectives] == [
        common
        | dict(call="ncclAllReduce", operation="all_reduce", reduction="sum", sequence=1)
        | dict(count=1000, data_type="bfloat16", bytes=2000),
        common
        | dict(call="ncclBroadcast", operation="broadcast", root=2, sequence=2)
        | dict(count=5, data_type="float64", bytes=40),
        common
        | dict(call="ncclSend", operation="send", peer=4, sequence=1)
        | dict(count=7, data_type="int32", bytes=28),
    ]
    assert [(call.name, call.parent_id) for call in trace.calls("launch")] == [
        ("ncclDevKernel_Generic", collectives[0].id),
        ("ncclDevKernel_Generic", group.id),
    ]
    assert "3 collective" in run.stderr


def test_each_communicator_counts_by_itself(session):
    _, trace = record_script(
        session,
        HELPERS
        + """
        old = init(5, 6)
        all_reduce(old)
        ready()
        pair = (ctypes.c_uint64 * 2)()
        c.ncclCommInitAll(pair, 2, 0)
        for comm in (old, pair[0], pair[1], pair[1]):
            all_reduce(comm)
        made(c.ncclCommUserRank, old, at=1)
        all_reduce(old)
        c.ncclCommDestroy(old)
        assert init(0, 4) == old
        all_reduce(old)
        """,
        *LIBRARIES,
    )
    assert numbering(trace) == [
        (1, 1, None, None),
        (1, 0, 0, 2),
        (1, 0, 1, 2),
        (2, 0, 1, 2),
        (2, 1, 5, None),
        (1, 0, 0, 4),
    ]


def test_wild_arguments_cost_their_fields_alone(session):
    _, trace = record_script(
        session,
        """
        c.ncclAllReduce(0, 0, 10, 99, 77, 0, 0x50)
        c.ncclAllReduce(0, 0, 1 << 62, 8, 0, 0xdead, 0x50)
        """,
        *LIBRARIES,
    )
    unknown_type, too_large = (call.args for call in trace.calls("collective"))
    assert not {"bytes", "data_type", "reduction", "sequence"} & set(unknown_type)
    assert (unknown_type["count"], unknown_type["stream"]) == (10, 0x50)
    assert (too_large["data_type"], too_large.get("bytes")) == ("float64", None)


def test_lost_calls_make_the_sequence_relative(session):
    script = """
        ready()
        comm = init(0, 2)
        all_reduce(comm)
        ready()
        for _ in range(20000):
            all_reduce(comm)
        ready()
        all_reduce(comm)
        """
    first, *_, last = numbering(record_with_a_full_ring(session, HELPERS + script, *LIBRARIES))
    assert (first, last[1:]) == ((1, 0, 0, 2), (1, 0, 2))
