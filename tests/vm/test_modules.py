"""The test modules fire what they claim to, as tracefs shows without gpuobs."""
import dataclasses
import re

import pytest

from vm.guest_session import DEVICE_STEPS, parse_steps, quoted

LINE = re.compile(r"-(\d+) +\[\d+\] (\S+) +(\d+)\.(\d{6}): (\w+): (.*)")
ROUNDING_NS = 1000


@dataclasses.dataclass
class Event:
    tid: int
    in_interrupt: bool
    ts: int
    name: str
    text: str

    def field(self, name):
        return re.search(rf"\b{name}=([^ ,]*)", self.text)[1]

    def is_from(self, step):
        is_during = step.before - ROUNDING_NS <= self.ts <= step.after + ROUNDING_NS
        return is_during and self.tid == step.tid and not self.in_interrupt


def watch(vm, patterns, *steps):
    """Returns the steps as they ran, and the events."""
    result = vm.run(
        f"""
        mount -t tracefs tracefs /sys/kernel/tracing
        cd /sys/kernel/tracing
        echo boot >trace_clock
        echo {quoted(*patterns)} >set_event
        {quoted(DEVICE_STEPS, *steps)}
        echo >set_event
        cat trace"""
    )
    return parse_steps(result.stdout), [
        Event(int(tid), flags[2] in "hH", int(seconds + micros) * 1000, name, text)
        for tid, flags, seconds, micros, name, text in LINE.findall(result.stdout)
    ]


def named(events, name):
    return [event for event in events if event.name == name]


def test_driver_events_carry_the_caller_s_values(vm):
    vm.load("events", "devfreq")
    job_id = "sched_job_id=9 " if vm.series == "6.1" else ""
    expected = {
        "frequency=585000,1": ("power:gpu_frequency", "state=585000 gpu_id=1"),
        "work-period=1,1000,5,90,40": (
            "power:gpu_work_period",
            "gpu_id=1 uid=1000 start_time_ns=5 end_time_ns=90 total_active_duration_ns=40",
        ),
        "memory=1,77,0x200000000": ("gpu_mem:gpu_mem_total", "gpu_id=1 pid=77 size=8589934592"),
        "msm-frequency=430": ("drm_msm_gpu:msm_gpu_freq_change", "new_freq=430"),
        "xid=0000:01:00,79,off the bus": (
            "nvidia:nvidia_dev_xid",
            "dev=0000:01:00 error_code=79 msg=off the bus",
        ),
        "amdgpu-submit=9,gfx,12,34,gfx_0,2": (
            "amdgpu:amdgpu_cs_ioctl",
            job_id + "timeline=gfx context=12 seqno=34 ring=gfx_0 num_ibs=2",
        ),
        "all-fields=255,-2,-300,16,-5,-1,0xabc,sixteen_letters_,one,two,2": (
            "gpuobs_test:all_fields",
            f"a_u8=255 a_s8=-2 a_s16=-300 a_u32=16 a_s64=-5 a_u64={2**64 - 1} pointer=abc"
            " tag=sixteen_letters_ triple={0x10,0x11,0x12} first=one second=two list={0x3e8,0x3e9}",
        ),
        "devfreq=3d00000.gpu,600000000,1,4": (
            "devfreq:devfreq_frequency",
            "dev_name=3d00000.gpu freq=600000000 prev_freq=200000000 load=25",
        ),
        "devfreq=memory-bus,400000000": (
            "devfreq:devfreq_frequency",
            "dev_name=memory-bus freq=400000000 prev_freq=800000000 load=0",
        ),
    }
    steps, events = watch(vm, [pattern for pattern, _ in expected.values()], *expected)
    assert [(event.name, " ".join(event.text.split())) for event in events] == [
        (pattern.split(":")[1], text) for pattern, text in expected.values()
    ]
    assert all(event.is_from(step) for event, step in zip(events, steps))


def test_a_timer_interrupts_a_burst(vm):
    vm.load("events")
    [burst, _], events = watch(vm, ["gpuobs_test:*"], "in-thread", "burst=2000,200")
    assert burst.interrupts > 0 and burst.tid != burst.pid
    for tag, count in ("burst", 2000), ("interrupt", burst.interrupts):
        assert [
            (int(event.field("a_u32")), event.in_interrupt)
            for event in events
            if event.field("tag") == tag
        ] == [(number, tag == "interrupt") for number in range(count)]


@pytest.mark.parametrize(
    "module, key, names",
    [
        (
            "old_scheduler",
            ["fence"],
            "drm_sched_job drm_run_job drm_sched_process_job drm_sched_job_wait_dep",
        ),
        (
            "new_scheduler",
            ["fence_context", "fence_seqno"],
            "drm_sched_job_queue drm_sched_job_run drm_sched_job_done drm_sched_job_unschedulable"
            " drm_sched_job_add_dep",
        ),
    ],
    ids=["old", "new"],
)
def test_jobs_run_in_order_two_at_a_time(vm, module, key, names):
    vm.load(module)
    jobs = ["job=0,never", "job=0,30", "job=0,30", "dependent-job=1,10"]
    steps, events = watch(vm, ["gpu_scheduler:*"], *jobs, "sleep=300", "release=0", "wait=1")
    assert {event.name for event in events} == set(names.split())
    queued, run, done, blocked = (named(events, name) for name in names.split()[:4])

    def keys(events):
        return [[event.field(name) for name in key] for event in events]

    assert len(queued) == 4 and keys(queued) == keys(run) == keys(done)
    assert all(event.is_from(step) for event, step in zip(queued, steps))
    assert not any(event.is_from(step) for event in run + done for step in steps)
    release = steps[-2]
    assert run[1].ts < release.before < done[0].ts <= run[2].ts
    assert done[1].ts - done[0].ts >= 30e6 and done[2].ts - done[1].ts >= 30e6
    assert blocked[0].ts < done[2].ts <= run[3].ts


def test_a_vgem_fence_is_awaited_until_another_thread_signals_it(vm):
    vm.load("vgem")
    [fence], events = watch(vm, ["dma_fence:*"], "fence=200")
    [start], [signal], [end] = (
        named(events, f"dma_fence_{name}") for name in ("wait_start", "signaled", "wait_end")
    )
    assert start.field("driver") == "vgem" and start.text == signal.text == end.text
    assert start.is_from(fence) and end.is_from(fence) and signal.tid == fence.signaller
    assert fence.waiting < start.ts < fence.signalled < signal.ts < end.ts < fence.woken


def test_a_drm_client_is_busy_a_quarter_of_the_time(vm):
    vm.load("fdinfo")
    output = vm.run(
        """
        start_ready $DEVICE_STEPS client sleep=400 ready
        cat /proc/$workload/fdinfo/*
        go
        wait $workload
        cat workload.out"""
    ).stdout
    client, _, ready = parse_steps(output)
    lines = dict(re.findall(r"^drm-(.*):\t(.*)", output, re.MULTILINE))
    busy_ns = int(lines.pop("engine-gfx").removesuffix(" ns"))
    assert ready.before - client.after <= 4 * busy_ns <= ready.after - client.before
    assert lines == {"driver": "testgpu", "client-id": "1", "resident-vram": "64 MiB"}


def test_each_test_starts_without_tracefs_and_gpu_modules(vm):
    state = vm.run("cat /proc/mounts /proc/modules").stdout
    assert "sysfs" in state
    assert not re.findall(r"tracefs|debugfs|^(?:test_|gpu_sched|vgem)", state, re.MULTILINE)
