"""NVIDIA's counters, on the NVML stand-in."""
import pytest

from tools import device_trace as read
from tools.machine_files import LIBRARIES, now_ns, nvidia_gpu, warnings
from tools.session import IN_NAMESPACE, STEPS

GAUGES = {
    "utilisation": 87,
    "memory_utilisation": 41,
    "memory_used": 30 << 30,
    "memory_total": 80 << 30,
    "clock": 1980,
    "memory_clock": 2619,
    "power": 612.5,
    "power_limit": 700,
    "energy": 5_000_000_000.25,
    "temperature": 71,
    "memory_temperature": 78,
    "throttle_reasons": 0,
    "throttled_by_power": 0,
    "throttled_by_heat": 0,
    "throttled_by_hardware": 0,
}


def test_each_value_stands_at_its_time(nvidia, session):
    nvidia.values.write({"count": 2} | nvidia_gpu(1, clock=345))
    gpuobs = nvidia.attach(nvidia.start_job())
    before = nvidia.values.wait_read("1/reasons")
    nvidia.values.write(nvidia_gpu(0, clock=1200, rates="0 0", reasons=0x20 | 0x4, temperature=88))
    after = nvidia.values.wait_read("1/reasons")
    assert warnings(gpuobs.stop()) == []
    assert "devices: 2 x NVIDIA H100 80GB HBM3\n" in gpuobs.stderr

    trace = session.trace()
    assert read.devices(trace) == {
        gpu: ("NVIDIA H100 80GB HBM3", "NVIDIA", f"{gpu:08x}111122223333444455556666", address)
        for gpu, address in enumerate(["0000:3b:00.0", "0000:3c:00.0"])
    }
    found = read.counters(trace)
    changes = {"clock": 1200, "utilisation": 0, "memory_utilisation": 0, "temperature": 88}
    changes |= {"throttle_reasons": 0x24, "throttled_by_power": 100, "throttled_by_heat": 100}
    # Values that are read within half a millisecond have the time of the first.
    assert read.values_at(found[0], before - 500_000) == GAUGES
    assert read.values_at(found[0], after) == GAUGES | changes
    assert read.values(found[1]) == {k: [v] for k, v in (GAUGES | {"clock": 345}).items()}

    frequencies = read.frequencies(trace)
    assert read.values(frequencies) == {0: [1_980_000, 1_200_000], 1: [345_000]}
    assert frequencies[0].steps()[1][0] - found[0]["clock"].steps()[1][0] in (0, 1)
    assert read.values(read.memory(trace)) == {(0, None): [30 << 30], (1, None): [30 << 30]}
    units = dict(trace.rows("select name, unit from gpu_counter_track"))
    wanted = {"utilisation": "%", "memory_used": "B", "clock": "MHz", "power": "W", "energy": "J"}
    assert wanted.items() <= units.items()


def test_an_old_driver_with_a_gpu_that_is_forbidden(nvidia, session):
    nvidia.with_nvml(LIBRARIES / "old")
    old = nvidia_gpu(1, instant_power=None, energy=None, memory_temperature=0, reasons=0x88)
    nvidia.values.write({"count": 2, "0/name": "error 4"} | old)
    gpuobs = nvidia.attach(nvidia.start_job())
    after = nvidia.values.wait_read("1/reasons")
    assert warnings(gpuobs.stop()) == [
        "NVML counters: none for NVML's device 0: Insufficient Permissions"
    ]
    trace = session.trace()
    wanted = GAUGES | {"power": 400, "memory_used": (30 << 30) + (512 << 20)}
    wanted |= {"throttle_reasons": 0x88, "throttled_by_power": 100, "throttled_by_hardware": 100}
    del wanted["energy"], wanted["memory_temperature"]
    assert [read.values_at(gpu, after) for gpu in read.counters(trace).values()] == [wanted]
    assert read.devices(trace)[0][3] == "0000:3c:00.0"


def test_what_cannot_be_read_is_a_gap_and_never_zero(nvidia, session):
    # The stand-in would go on listing a lost GPU's processes, which would end the gap.
    healthy = nvidia_gpu(0, compute=None)
    nvidia.values.write(healthy)
    gpuobs = nvidia.attach(nvidia.start_job())
    times = [nvidia.values.wait_read("0/rates")]
    for change in (
        {"0/clock": "error 999", "0/temperature": 4_000_000},
        healthy,
        {"0/rates": "error 15"},
        healthy,
    ):
        nvidia.values.write(change)
        times.append(nvidia.values.wait_read("0/rates"))
    assert "counters were missing in 2 intervals" in gpuobs.stop().stderr

    trace = session.trace()
    found = read.counters(trace)[0]
    assert read.values(found) == {name: [value] for name, value in GAUGES.items()}
    unread, lost = read.counter_gaps(trace)
    assert unread.args["reason"].startswith("counters of GPU 0 cannot be read")
    assert lost.args["reason"] == "GPU 0 is off the bus"
    assert unread.ts < times[1] < unread.ts + unread.dur + 500_000 < lost.ts
    assert lost.ts < times[3] < lost.ts + lost.dur + 500_000

    def sampled_in(name, gap):
        return any(gap.ts + 1e6 < ts < gap.ts + gap.dur - 1e6 for ts, _ in found[name])

    assert sampled_in("power", unread) and not sampled_in("power", lost)
    assert trace.gaps() == []


def test_rates_and_slow_sources_keep_their_own_pace(nvidia, session):
    links = {"nvlink_tx": 1 << 40, "nvlink_rx": 1 << 41, "pcie_tx": 3000, "pcie_rx": 5000}
    nvidia.values.write({"count": 8} | nvidia_gpu(0, gpm="99 64 33 21 55 100 200"))
    for index in range(1, 8):
        nvidia.values.write(nvidia_gpu(index, **links))
    with nvidia.values.watch() as reads:
        gpuobs = nvidia.attach(nvidia.start_job())
        nvidia.values.wait_read("1/nvlink_rx", times=2)
        before = now_ns()
        nvidia.values.write({"1/nvlink_tx": (1 << 40) + 5000, "1/nvlink_rx": 7})
        after = nvidia.values.wait_read("1/nvlink_rx")
        nvidia.values.wait_read("7/pcie_rx", times=1)
        nvidia.values.wait_read("1/pcie_rx", times=1)
        assert warnings(gpuobs.stop()) == []
        assert reads()["1/clock"] > 5 * reads()["1/pcie_rx"]

    found = read.counters(session.trace())
    gpm = {"sm_busy": 64, "sm_occupancy": 33, "tensor_busy": 21, "memory_bandwidth": 55}
    gpm |= {"pcie_sent": 100 << 20, "pcie_received": 200 << 20}
    assert read.values_at(found[0], after) == GAUGES | gpm
    assert found[7]["pcie_sent"].values() == [3000 << 10]
    assert found[7]["pcie_received"].values() == [5000 << 10]
    # A rate covers the interval in which the total grew, and a total that was reset gives none.
    sent = found[1]["link_sent"]
    _, (start, _), (end, _) = sent.steps()
    assert sent.integral() == pytest.approx(5000 << 10) and start < after and before < end
    assert found[1]["link_received"].values() == [0]


def test_processes_and_xids(nvidia, session):
    job, stranger = nvidia.start_job(), nvidia.start_job()
    nvidia.values.write({"count": 3} | nvidia_gpu(1) | nvidia_gpu(2))
    nvidia.values.write(
        {
            "0/compute": f"{stranger.pid} 999 {job.pid} {6 << 30}",
            "0/graphics": f"{job.pid} {6 << 30}",
            "0/loads": f"{job.pid} 10 5 {job.pid} 30 62 {job.pid} 20 7 {stranger.pid} 30 9",
            "1/compute": f"{job.pid} {2**64 - 1}",
            "2/compute": "",
            "2/graphics": f"{job.pid} 4096",
        }
    )
    gpuobs = nvidia.attach(job)
    before = nvidia.values.wait_read("2/graphics", times=2)
    nvidia.values.write({"2/graphics": "", "xid": "1 2 79", "0/loads": f"{stranger.pid} 40 9"})
    after = nvidia.values.wait_read("2/graphics")
    assert warnings(gpuobs.stop()) == ["1 Xid error; the first was Xid 79 on GPU 2"]

    trace = session.trace()
    used = {key: series for key, series in read.memory(trace).items() if key[1]}
    assert read.values(used) == {(0, job.pid): [6 << 30], (2, job.pid): [4096, 0]}
    assert read.values_at(used, after)[2, job.pid] == 0 < used[2, job.pid].at(before)
    loads = read.values(read.process_counters(trace))
    assert loads == {(job.pid, "GPU 0 process_utilisation"): [62, 0]}
    assert trace.texts("name", f"from process where pid = {job.pid}") == ["steps"]
    [(ts, tag, _)] = read.errors(trace)
    assert before < ts < after and tag == "GPU 2 Xid 79"


def test_pids_are_not_trusted_in_a_pid_namespace(nvidia, session):
    nvidia.values.write({"0/compute": " ".join(f"{pid} 4096" for pid in range(1, 40))})
    gpuobs = nvidia.start_gpuobs("--", STEPS, "ready", prefix=IN_NAMESPACE)
    nvidia.values.wait_read("0/compute")
    gpuobs.go()
    [warning] = warnings(gpuobs.finish())
    assert "none for processes" in warning
    assert list(read.memory(session.trace())) == [(0, None)]


def test_mig_instances_are_devices_and_a_handle_may_be_reused(nvidia, session):
    job = nvidia.start_job()

    def instance(folder, id, used, busy):
        return {
            f"{folder}/name": "NVIDIA H100 MIG 1g.10gb",
            f"{folder}/uuid": f"MIG-{id:08x}-1111-2222-3333-444455556666",
            f"{folder}/instance_id": id,
            f"{folder}/memory": f"{10 << 30} 0 {used}",
            f"{folder}/compute": f"{job.pid} {used}",
            f"gi{id}/gpm": f"{busy} 1 2 3 4",
        }

    nvidia.values.write(instance("a", 7, 100, 70) | instance("b", 9, 200, 90))
    nvidia.values.write(instance("c", 11, 300, 30))
    nvidia.values.write(nvidia_gpu(0, mig=1, gpm="", rates=None, memory="error 4"))
    nvidia.values.write({"0/instance0": "a", "0/instance2": "b"})
    gpuobs = nvidia.attach(job)
    before = nvidia.values.wait_read("gi9/gpm", times=1)
    nvidia.values.write({"0/instance0": "c"})
    nvidia.values.wait_read("gi11/gpm", times=2)
    assert warnings(gpuobs.stop()) == []

    trace = session.trace()
    assert [(uuid[:8], address) for _, _, uuid, address in read.devices(trace).values()] == [
        (f"{id:08x}", "0000:3b:00.0") for id in (0, 7, 9, 11)
    ]
    found = {gpu: read.values(series) for gpu, series in read.counters(trace).items()}
    assert found[0]["clock"] == [1980] and not {"utilisation", "memory_used"} & set(found[0])
    for gpu, used, busy in ((1, 100, 70), (2, 200, 90), (3, 300, 30)):
        assert (found[gpu]["memory_used"], found[gpu]["utilisation"]) == ([used], [busy])
        assert read.memory(trace)[gpu, job.pid].values() == [used]
    [gone] = read.counter_gaps(trace)
    assert gone.args["reason"] == "GPU 1 is gone" and gone.ts > before


def test_a_suspended_gpu_is_left_asleep(nvidia, session):
    device = nvidia.add_pci_device("0000:3b:00.0", "nvidia", 0x10DE)
    nvidia.values.write({"0/gpm": "1 2 3 4 5"})
    device.write({"power/runtime_status": "suspended\n"})
    with nvidia.values.watch() as reads:
        gpuobs = nvidia.attach(nvidia.start_job())
        device.wait_read("power/runtime_status")
        assert reads() == {}
    device.write({"power/runtime_status": "active\n"})
    nvidia.values.wait_read("0/gpm", times=2)
    device.write({"power/runtime_status": "suspended\n"})
    asleep = device.wait_read("power/runtime_status", times=10)
    with nvidia.values.watch() as reads:
        device.wait_read("power/runtime_status", times=30)
        assert [name for name in reads() if name.startswith("0/")] == []
    woken = now_ns()
    device.write({"power/runtime_status": "active\n"})
    nvidia.values.wait_read("0/gpm", times=1)
    [warning] = warnings(gpuobs.stop())
    assert "0000:3b:00.0 is suspended, since starting NVML would wake it" in warning

    trace = session.trace()
    assert [device[0] for device in read.devices(trace).values()] == ["NVIDIA H100 80GB HBM3"]
    first, gap = read.counter_gaps(trace)
    assert first.args["reason"] == gap.args["reason"] == "GPU 0 is suspended"
    assert first.ts + first.dur < gap.ts < asleep < woken - 500_000 < gap.ts + gap.dur
    for series in read.counters(trace)[0].values():
        assert not any(gap.ts + 1e6 < ts < woken - 1e6 for ts, _ in series)
