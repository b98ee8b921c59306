"""gpuobs on real tracepoints. It starts slowly here, so each recording checks many things."""
import pytest

from tools import device_trace as read
from vm.guest_session import DEVICE_STEPS, parse_steps, quoted

MS = 1_000_000
ALL_FIELDS = "all-fields=200,-5,-300,70000,-9,77,4096,sixteen_letters_,one,two,3"


def record(vm, *steps, args=()):
    result = vm.record_rest(DEVICE_STEPS, "ready", *steps, args=args)
    assert "warning: tracepoint" not in result.stderr
    return parse_steps(result.stdout)[1:]


def during(step, ts):
    return step.before <= ts <= step.after


def test_device_events_arrive_in_perfettos_tables(vm):
    vm.load("events", "devfreq", "vgem", "fdinfo")
    steps = record(
        vm,
        "frequency=315000,5",
        "frequency=0,5",
        "msm-frequency=700",
        "devfreq=3d00000.gpu,450000000",
        "devfreq=memory-bus,400000000",
        "memory=5,0,8589934592",
        "xid=0000:3b:00,79,fallen-off-the-bus",
        "work-period=5,1000,2000000000,2010000000,2500000",
        "amdgpu-submit=9,gfx_0.0.0,41,42,gfx_0.0.0,3",
        ALL_FIELDS,
        "in-thread",
        "fence=60",
        "in-sync",
        "fence=80",
        "client=7",
        args=["--tracepoint", "gpuobs_test/all_fields"],
    )
    busy, idle, msm, devfreq, _, memory, xid, _, submit, fields, *_ = steps
    trace = vm.trace()
    devices = {name or address: gpu for gpu, (name, _, _, address) in read.devices(trace).items()}
    frequencies = read.frequencies(trace)
    assert sorted(frequencies) == [devices["3d00000.gpu"], 5]
    assert [khz for _, khz in frequencies[5]] == [315_000, 0]
    traced = [(5, busy, 315_000), (5, idle, 0), (0, msm, 700_000), (0, devfreq, 450_000)]
    for gpu, step, wanted in traced:
        assert any(khz == wanted and during(step, ts) for ts, khz in frequencies[gpu]), step
    clock = read.counters(trace)[0]["clock"]
    assert clock.values()[-1] == 450
    # A poll can overtake the first tracepoint, which waits in the ring, but later ones stay out.
    assert frequencies[0][-1][0] < clock[-1][0] - 500 * MS

    [(ts, size)] = read.memory(trace)[5, None]
    assert size == 8 << 30 and during(memory, ts)
    [(ts, tag, message)] = read.errors(trace)
    assert (tag, message) == (f"GPU {devices['0000:3b:00.0']} Xid 79", "fallen-off-the-bus")
    assert during(xid, ts)
    assert (
        trace.rows(
            """select s.dur, s.thread_dur, extract_arg(dimension_arg_set_id, 'uid'),
                  extract_arg(dimension_arg_set_id, 'gpu')
           from slice s join track t on t.id = s.track_id where t.type glob '*work_period'"""
        )
        == [(10 * MS, 2_500_000, 1000, 5)]
    )

    [instant] = trace.calls("submit")
    assert (instant.name, instant.tid) == ("amdgpu_cs_ioctl", submit.tid) and during(
        submit, instant.ts
    )
    assert {
        "timeline": "gfx_0.0.0",
        "context": 41,
        "seqno": 42,
        "count": 3,
    }.items() <= instant.args.items()

    [(ts, tid, values)] = read.kernel_events(trace, "all_fields")
    assert during(fields, ts) and tid == fields.tid
    wanted = {"a_u8": 200, "a_s8": -5, "a_s16": -300, "a_u32": 70000, "a_s64": -9, "a_u64": 77}
    wanted |= {"pointer": 4096, "tag": "sixteen_letters_", "triple": "70000,70001,70002"}
    assert values == wanted | {"first": "one", "second": "two", "list": "1000,1001,1002"}

    fences = [step for step in steps if step.name == "fence"]
    waits = trace.calls("fence")
    for wait, fence in zip(waits, fences, strict=True):
        assert (wait.pid, wait.tid, wait.args["driver"]) == (fence.pid, fence.tid, "vgem")
        assert fence.waiting <= wait.ts <= fence.signalled <= wait.ts + wait.dur <= fence.woken
    [sync] = trace.calls("sync")
    assert [wait.parent_id for wait in waits] == [None, sync.id]

    pid = fields.pid
    [gpu] = [gpu for gpu, owner in read.memory(trace) if owner == pid]
    assert read.memory(trace)[gpu, pid].values()[0] == 64 << 20
    shares = read.process_counters(trace)[pid, f"GPU {gpu} process_utilisation gfx"]
    assert sorted(share for _, share in shares)[len(shares) // 2] == pytest.approx(25, abs=3)


@pytest.mark.parametrize("module", ["old_scheduler", "new_scheduler"])
def test_scheduler_jobs(vm, module):
    vm.load(module)
    steps = record(
        vm,
        "job=0,300",
        "job=0,200",
        "job=0,100",
        "dependent-job=1,50",
        "wait=1",
        "job=1,never",
        "sleep=300",
    )
    vm.run("$DEVICE_STEPS release=1")
    jobs = [step for step in steps if step.name.endswith("job")]
    trace = vm.trace()
    submits, queued, running = map(trace.calls, ["submit", "job_queued", "job_running"])
    flows = read.flows(trace)
    for job, submit, waiting, working in zip(jobs, submits, queued, running, strict=True):
        assert during(job, submit.ts) and (submit.pid, submit.tid) == (job.pid, job.tid)
        assert (flows[submit.id], flows[waiting.id]) == (waiting.id, working.id)
        assert waiting.ts + waiting.dur == working.ts
        assert (working.name, working.args["pid"]) == ("device_steps", job.pid)
        functions = trace.functions(submit)
        assert functions[0].endswith("ioctl") and functions[1] == "submit_job"
        assert "main" in functions and functions[-1] == "_start"

    ring = "GPU ring" if module == "old_scheduler" else "GPU 0 ring"
    assert [span.track for span in running] == [f"{ring} gfx: running"] * 3 + [
        f"{ring} compute: running"
    ] * 2
    # Timers are late under emulation, but never early.
    ends = [span.ts + span.dur for span in running]
    for end, milliseconds in zip(ends, (300, 500, 600, 650)):
        assert end >= jobs[0].before + milliseconds * MS
    assert all(end <= later.ts for end, later in zip(ends, running[1:]))
    assert ends[3] <= steps[4].after and running[4].dur == -1
    assert running[0].args["start_estimated"] == running[3].args["start_estimated"] == 0
    blocked = (
        "drm_sched_job_wait_dep" if module == "old_scheduler" else "drm_sched_job_unschedulable"
    )
    assert read.kernel_events(trace, blocked)


def test_a_wait_that_hangs_and_events_that_interrupt_the_program(vm):
    vm.load("events", "old_scheduler")
    result = vm.run(
        f"""start_ready $DEVICE_STEPS ready burst=3000,300 ready job=0,never wait=0
        attach {quoted(*vm.options)} --tracepoint gpuobs_test/all_fields --stacks none
        go; wait_ready; go; wait_for ^job workload.out $workload; sleep 1
        stop_gpuobs
        $DEVICE_STEPS release=0 >/dev/null; wait $workload; cat workload.out"""
    )
    _, burst, _, job, _ = parse_steps(result.stdout)
    trace = vm.trace(may_have_losses=True)
    [wait] = trace.calls("fence")
    assert (wait.tid, wait.dur, wait.args["timeline"]) == (
        job.tid,
        -1,
        "gfx",
    ) and wait.ts > job.after

    recorded = trace.value("select count(*) from ftrace_event where name = 'all_fields'")
    missed = 3000 + burst.interrupts - recorded
    lost = [value for _, index, value in trace.problems() if index == 2]
    # Linux counts them from 6.7.
    assert missed > 0 and lost == ([missed] if vm.series == "6.12" else [])
