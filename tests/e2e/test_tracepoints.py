"""Tracepoints on this kernel, which has no GPU's. tests/vm has the real ones.

Those of rare system calls stand in: a format file in the --sysfs tree gives one of them a GPU
event's name, and lays that event's fields over its arguments.
"""
import ctypes
import os
import struct
import subprocess
import sys

import pytest

from tools import device_trace as read
from tools.machine_files import warnings
from tools.session import GPUOBS, IN_NAMESPACE, WORKLOADS

CALLS = WORKLOADS / "tracepoint_calls"
# With a first argument that is no handle, each fails at once.
QUEUE, RUN, DONE, WAIT, WOKEN = 333, 208, 209, 242, 243
MQ_UNLINK = 241
NAMES = {QUEUE: "io_pgetevents", RUN: "io_getevents", DONE: "io_submit"}
NAMES |= {WAIT: "mq_timedsend", WOKEN: "mq_timedreceive"}
JOB = ["u64 fence", "u64 entity", "char name[8]", "u64 hw_job_count"]
FENCE = ["u64 context", "u64 seqno", "char driver[8]", "char timeline[8]"]
EVENTS = {
    "gpu_scheduler/drm_sched_job": (QUEUE, JOB),
    "gpu_scheduler/drm_run_job": (RUN, JOB),
    "gpu_scheduler/drm_sched_process_job": (DONE, JOB[:1]),
    "dma_fence/dma_fence_wait_start": (WAIT, FENCE),
    "dma_fence/dma_fence_wait_end": (WOKEN, FENCE),
}


def real_id(number):
    path = f"/sys/kernel/tracing/events/syscalls/sys_enter_{NAMES[number]}/id"
    script = f"mount -t tracefs none /sys/kernel/tracing 2>/dev/null; cat {path}"
    return int(subprocess.check_output(["unshare", "--mount", "sh", "-c", script]))


def stand_in(machine, events):
    machine.sysfs.write({"class/drm/card0/dev": "226:0\n"})
    for path, (number, fields) in events.items():
        lines = [f"name: {path.split('/')[1]}", f"ID: {real_id(number)}", "format:"]
        lines += ["\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;", ""]
        lines += [
            f"\tfield:{field};\toffset:{16 + 8 * i};\tsize:8;\tsigned:0;"
            for i, field in enumerate(fields)
        ]
        text = "\n".join([*lines, "", 'print fmt: "%s", no_such_helper(REC->x', ""])
        machine.sysfs.write({f"kernel/tracing/events/{path}/format": text})


def call(*words):
    return ",".join(
        str(int.from_bytes(word.encode(), "little") if isinstance(word, str) else word)
        for word in words
    )


def record(machine, *calls, args=(), program=CALLS):
    gpuobs = machine.start_gpuobs(*args, "--", program, *calls, prefix=IN_NAMESPACE).finish()
    return gpuobs, [tuple(map(int, line.split())) for line in gpuobs.stdout.splitlines()]


def within(ts, times):
    return times[0] <= ts <= times[1]


def test_jobs_are_tied_to_their_submitter_and_its_stack(machine, session):
    stand_in(machine, EVENTS)
    gpuobs, times = record(
        machine,
        call(QUEUE, 0xA0, 1, "gfx"),
        call(QUEUE, 0xB0, 1, "gfx"),
        call(RUN, 0xA0, 1, "gfx", 1),
        call(RUN, 0xB0, 1, "gfx", 2),
        call(DONE, 0xA0),
        call(DONE, 0xB0),
        # The address comes back, and this job hangs.
        call(QUEUE, 0xA0, 1, "gfx"),
        call(RUN, 0xA0, 1, "gfx", 1),
        # One that was queued before the recording, and the end of one that was never seen.
        call(RUN, 0xC0, 2, "sdma0", 1),
        call(DONE, 0xC0),
        call(DONE, 0xD0),
    )
    assert "also recorded: 4 scheduler jobs\n" in gpuobs.stderr and "\n0 calls" in gpuobs.stderr
    trace = session.trace()
    submits, queued, running = map(trace.calls, ["submit", "job_queued", "job_running"])
    for span, first, last in zip(
        queued + running, [0, 1, 6, 2, 4, 7, 8], [2, 4, 7, 4, 5, None, 9], strict=True
    ):
        assert within(span.ts, times[first])
        assert span.dur == -1 if last is None else within(span.ts + span.dur, times[last])
    assert [span.args["start_estimated"] for span in running] == [0, 1, 0, 0]
    assert [span.track for span in running] == ["GPU ring gfx: running"] * 3 + [
        "GPU ring sdma0: running"
    ]
    assert [span.name for span in running] == ["tracepoint_call"] * 3 + ["job"]
    assert "pid" not in running[3].args

    flows = read.flows(trace)
    for submit, waiting, working in zip(submits, queued, running[:3], strict=True):
        assert (flows[submit.id], flows[waiting.id]) == (waiting.id, working.id)
        assert (submit.pid, submit.tid) == (working.args["pid"], working.args["tid"])
        functions = trace.functions(submit)
        assert functions[:3] == ["syscall", "enter_kernel", "main"] and functions[-1] == "_start"
    assert trace.gaps()[-1].args["reason"] == "the recording has ended"

    folded = session.folder / "folded"
    session.start(GPUOBS, "convert", session.output, "--to", "folded", "-o", folded).finish()
    assert folded.read_text() == ""


def test_a_submitter_has_python_frames_and_stacks_without_copies(machine, session):
    stand_in(machine, EVENTS)
    (session.folder / "job.py").write_text(
        "import ctypes, time\n"
        "def submit(fence):\n"
        f"    ctypes.CDLL(None).syscall({QUEUE}, fence, 1, 0, 0, 0, 0)\n"
        "time.sleep(0.2)\n"
        "for fence in range(1, 21):\n"
        "    submit(fence), time.sleep(0.01)\n"
    )
    record(machine, "job.py", program=sys.executable)
    trace = session.trace()
    stacks = [trace.frames(submit) for submit in trace.calls("submit")]
    assert len(stacks) == 20 and all(stack == stacks[0] for stack in stacks)
    assert [(f.function, f.line) for f in stacks[0] if f.is_python] == [
        ("submit", 3),
        ("<module>", 6),
    ]


def test_events_that_were_lost_leave_marked_spans(machine, session):
    stand_in(machine, EVENTS)
    _, times = record(
        machine,
        *(call(QUEUE, fence, 1, "gfx") for fence in (0xA0, 0xB0, 0xC0)),
        call(RUN, 0xB0, 1, "gfx", 1),
        call(RUN, 0xC0, 1, "gfx", 2),
        call(DONE, 0xC0),
        call(WAIT, 1000, 1, "vgem", "t"),
        call(WAIT, 1000, 2, "vgem", "t"),
        call(WOKEN, 1000, 2, "vgem", "t"),
        call(WOKEN, 1000, 3, "vgem", "t"),
        args=["--stacks", "none"],
    )
    trace = session.trace()
    spans = trace.calls("job_queued") + trace.calls("job_running")
    assert [(span.args["job"], "incomplete" in span.args) for span in spans] == [
        (1, True),
        (2, False),
        (3, False),
        (2, True),
        (3, False),
    ]
    unended, whole = trace.calls("fence")
    assert (unended.dur, unended.args["incomplete"]) == (0, "its return was not seen")
    assert within(whole.ts, times[7]) and within(whole.ts + whole.dur, times[8])
    assert whole.args == {
        "call": "dma_fence_wait",
        "api": "kernel",
        "driver": "vgem",
        "timeline": "t",
        "context": 1000,
        "seqno": 2,
    }
    assert trace.callsite_ids == {}


@pytest.mark.parametrize("gpus", [1, 2])
def test_jobs_that_end_out_of_order(machine, session, gpus):
    """On one ring, the first one's end was lost. But two GPUs have a ring of that name each."""
    stand_in(machine, EVENTS)
    machine.sysfs.write({f"class/drm/renderD{128 + gpu}/dev": "" for gpu in range(gpus)})
    jobs = [call(RUN, 0xA0, 1, "gfx", 1), call(RUN, 0xB0, 2, "gfx", 2), call(DONE, 0xB0)]
    killed = f"{CALLS} {call(QUEUE, 0xC0, 3, 'gfx')} >/dev/null; sleep 1.6"
    _, times = record(machine, "-c", f"{CALLS} {' '.join(jobs)}; {killed}", program="sh")
    trace = session.trace()
    first, second = trace.calls("job_running")
    assert (first.dur == -1, "incomplete" in first.args) == (gpus == 2, gpus == 1)
    assert within(second.ts, times[1]) and within(second.ts + second.dur, times[2])
    [orphan] = trace.calls("job_queued")
    assert orphan.args["incomplete"] == "its process ended first"


def record_backlog(session, *args, calls_first):
    """100 launches and 20,000 events happen while gpuobs is stopped."""
    parts = ["echo >&3; wait $job", f"{CALLS} {call(QUEUE, 1, 0, 0, 0, 0, 0, 20_000)} >/dev/null"]
    script = f"""mkfifo go; {WORKLOADS}/steps ready kernel=k launch=100 <go >out & job=$!
        exec 3>go; until grep -q ready out; do sleep 0.01; done
        "$@" --pid $job 2>log & until grep -q ^recording log; do sleep 0.01; done
        kill -STOP $!; {parts[not calls_first]}; {parts[calls_first]}
        kill -CONT $!; wait $!; cat log >&2"""
    command = session.gpuobs_command("--tracepoint", "sys_enter_io_pgetevents", *args)
    return session.start(*IN_NAMESPACE, "sh", "-c", script, "sh", *command).finish()


def test_later_events_do_not_take_the_room_of_calls_that_wait_for_names(session):
    gpuobs = record_backlog(session, "--max-size", "64K", "--compress", "none", calls_first=True)
    assert "stopped at --max-size" in gpuobs.stderr
    trace = session.trace()
    assert trace.counts("launch") == {"k": 100} and read.kernel_events(
        trace, "sys_enter_io_pgetevents"
    )
    assert trace.functions(trace.calls()[0])[0] == "launch_loop"


def test_an_event_that_interrupts_a_system_calls_leaves_it_whole(machine, session):
    args = [
        "--tracepoint",
        "sys_enter_io_pgetevents,timer/hrtimer_expire_entry",
        "--ring-size",
        "128M",
    ]
    script = f"{CALLS} {call(QUEUE, 1, 2, 3, 4, 5, 6, 200_000)} >/dev/null"
    record(machine, "-c", script, args=args, program="sh")
    assert (
        session.trace(may_have_losses=True).rows(
            """select count(*), count(distinct arg_set_id) from ftrace_event
           where name = 'sys_enter_io_pgetevents'"""
        )
        == [(200_000, 1)]
    )


def test_a_field_that_the_kernel_withholds_is_absent(machine, session):
    record(machine, call(MQ_UNLINK, 0), args=["--tracepoint", "sys_enter_mq_unlink"])
    [(_, _, fields)] = read.kernel_events(session.trace(), "sys_enter_mq_unlink")
    assert fields == {"__syscall_nr": MQ_UNLINK, "u_name": 0}


def test_a_strangers_jobs_count_but_not_its_waits(machine, session):
    stand_in(machine, EVENTS)
    stranger = f"{CALLS} {call(QUEUE, 0xA0, 1, 'gfx')} {call(WAIT, 1000, 1)} {call(WOKEN, 1000, 1)}"
    script = f"""sleep 100 & "$@" --pid $! 2>log & until grep -q ^recording log; do sleep 0.01; done
        {stranger}; kill $!; wait $!"""
    command = session.gpuobs_command("--sysfs", machine.sysfs.root)
    session.start(*IN_NAMESPACE, "sh", "-c", script, "sh", *command).finish()
    trace = session.trace()
    assert [span.name for span in trace.calls("job_queued")] == ["tracepoint_call"]
    assert trace.calls("submit") == [] == trace.calls("fence")


def test_traced_and_polled_values_share_one_device(nvidia, session):
    nvidia.add_pci_device("0000:01:00.0", "amdgpu", 0x1002, 3).write(
        {"hwmon/hwmon0/freq1_input": 10**9}
    )
    xid = ["u64 error_code", "char dev[8]", "char msg[8]"]
    stand_in(
        nvidia,
        {
            "power/gpu_frequency": (QUEUE, ["u64 gpu_id", "u64 frequency"]),
            "nvidia/nvidia_dev_xid": (RUN, xid),
            "gpu_mem/gpu_mem_total": (DONE, ["u64 another_layout"]),
        },
    )
    steps = [
        "ready",
        call(QUEUE, 3, 450_000),
        call(RUN, 31, "0:3b:00", "fault"),
        call(DONE, 77),
        "ready",
    ]
    gpuobs = nvidia.start_gpuobs(
        "--counter-period", "20ms", "--", CALLS, *steps, prefix=IN_NAMESPACE
    )
    gpuobs.wait_ready()
    nvidia.values.wait_read("0/clock")
    gpuobs.go()
    gpuobs.read_until_ready()
    nvidia.values.wait_read("0/clock")
    nvidia.values.write({"xid": "1 0 31"})
    nvidia.values.wait_read("xid")
    nvidia.values.wait_read("0/clock", times=6)
    gpuobs.go()
    assert "1 Xid error; the first was Xid 31 on GPU 0" in warnings(gpuobs.finish())

    trace = session.trace()
    assert len(read.devices(trace)) == 2
    assert read.values(read.frequencies(trace)) == {0: [1_980_000], 1: [1_000_000, 450_000]}
    assert [error[1:] for error in read.errors(trace)] == [("GPU 0 Xid 31", "fault")]
    assert [
        fields
        for _, _, fields in read.kernel_events(trace, "gpu_mem_total")
        if "another_layout" in fields
    ] == [{"another_layout": 77}]


def count_with_perf(event_id):
    """A counter of the event for this process's future children, as another tool would have."""
    inherit = 1 << 1
    attr = struct.pack("IIQQQQQ", 2, 64, event_id, 0, 0, 0, inherit).ljust(64, b"\0")
    fd = ctypes.CDLL(None).syscall(298, attr, 0, -1, -1, 8)
    assert fd >= 0
    return os.fdopen(fd, "rb", buffering=0)


def test_any_tracepoint_with_its_fields_and_without_a_mount(machine, session):
    mounts = open("/proc/self/mounts").read()
    with count_with_perf(real_id(QUEUE)) as perf:
        args = ["--tracepoint", "syscalls:sys_enter_io_pgetevents"]
        _, [times] = record(machine, call(QUEUE, 1, 2, 3, 4, 5, 2**64 - 6), args=args)
        assert struct.unpack("Q", perf.read(8)) == (1,)
    assert open("/proc/self/mounts").read() == mounts
    [(ts, tid, fields)] = read.kernel_events(session.trace(), "sys_enter_io_pgetevents")
    assert within(ts, times) and tid > 1
    assert fields == {
        "__syscall_nr": QUEUE,
        "ctx_id": 1,
        "min_nr": 2,
        "nr": 3,
        "events": 4,
        "timeout": 5,
        "usig": -6,
    }


def test_a_flood_of_events_is_counted_and_costs_no_call(session):
    options = ["--ring-size", "256K", "--stacks", "none", "--off-cpu", "none"]
    gpuobs = record_backlog(session, *options, calls_first=False)
    lost = gpuobs.number(r"^lost: ([\d,]+) kernel events")
    trace = session.trace(may_have_losses=True)
    assert trace.problems() == [("traced_buf_trace_writer_packet_loss", 2, lost)]
    assert 0 < lost == 20_000 - trace.value("select count(*) from ftrace_event")
    assert trace.counts("launch") == {"k": 100}


@pytest.mark.parametrize(
    "name, message",
    [
        ("no/such", "tracepoint no/such: this kernel has no such tracepoint"),
        ("ftrace/print", "tracepoint ftrace/print: the kernel "),
        ("lock/contention_end", "would hang the machine"),
        ("syscalls/*", "at most 128 tracepoints"),
    ],
)
def test_a_tracepoint_that_cannot_be_recorded_is_an_error(session, name, message):
    assert message in session.record("touch", "ran", args=["--tracepoint", name], status=125).stderr
    assert list(session.folder.iterdir()) == []
