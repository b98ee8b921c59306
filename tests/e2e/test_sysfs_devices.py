"""AMD, Intel, devfreq and DRM fdinfo, on trees of files that stand in for sysfs."""
import os
import stat
import struct
import sys
from pathlib import Path

import pytest

from tools import device_trace as read
from tools.machine_files import Files, warnings
from tools.session import wait_until

AMD, INTEL = 0x1002, 0x8086
HWMON = "hwmon/hwmon3/"
AMD_FILES = {
    "gpu_busy_percent": "63\n",
    "mem_busy_percent": "12\n",
    "mem_info_vram_used": f"{5 << 30}\n",
    "mem_info_vram_total": f"{16 << 30}\n",
    "mem_info_gtt_used": "4096\n",
    HWMON + "freq1_input": "2450000000\n",
    HWMON + "freq2_input": "1000000000\n",
    HWMON + "power1_average": "211500000\n",
    HWMON + "power1_cap": "300000000\n",
    HWMON + "temp1_input": "55000\n",
    HWMON + "temp2_input": "74500\n",
    HWMON + "temp3_input": "66000\n",
    HWMON + "in0_input": "1125\n",
    HWMON + "fan1_input": "1500\n",
}
AMD_COUNTERS = {
    "utilisation": 63,
    "memory_utilisation": 12,
    "memory_used": 5 << 30,
    "memory_total": 16 << 30,
    "host_memory_used": 4096,
    "clock": 2450,
    "memory_clock": 1000,
    "power": 211.5,
    "power_limit": 300,
    "temperature": 55,
    "hotspot_temperature": 74.5,
    "memory_temperature": 66,
    "voltage": 1.125,
    "fan_speed": 1500,
}
# The size, and the offsets of the hotspot, power, load, energy, ticks, links and the two clocks.
METRICS_LAYOUTS = {
    3: (120, 6, 22, 16, None, None, None, 54, 58),
    4: (288, 4, 10, 12, 24, None, 104, 240, 280),
    5: (360, 4, 10, 12, 88, None, 176, 312, 352),
    6: (1664, 4, 10, 12, 16, 32, 128, 264, 304),
    7: (2208, 4, 10, 12, 24, 40, 136, 296, 336),
    8: (3872, 4, 10, 12, 24, 40, 136, 296, 336),
}


def gpu_metrics(revision, ticks=(0,) * 6, link_kib=0):
    size, hotspot, power, load, energy, ticks_at, links, clock, memory_clock = METRICS_LAYOUTS[
        revision
    ]
    data = bytearray(b"\xff" * size)
    for offset, layout, *values in (
        (0, "HBB", size, 1, revision),
        (hotspot, "HH", 81, 69),
        (power, "H", 500 + revision),
        (load, "HH", 97, 40),
        (energy, "Q", 3 << 15),
        (ticks_at, "6I", *ticks),
        (links, "QQ", link_kib, link_kib),
        (links and links + 64, "Q", 3 * link_kib),
        (clock, "H", 2100) if revision == 3 else (clock, "HH", 2000, 2200),
        (memory_clock, "H", 1300),
        (4 if revision == 3 else None, "H", 58),
        (112 if revision == 3 else None, "Q", 1 << 36 | 1 << 1),
    ):
        if offset is not None:
            struct.pack_into("<" + layout, data, offset, *values)
    return bytes(data)


def test_amd_through_hwmon_and_never_while_it_is_suspended(machine, session):
    def add(card, changes):
        device = machine.add_pci_device(f"0000:{card + 1:02x}:00.0", "amdgpu", AMD, card)
        device.write(AMD_FILES | changes)
        return device

    no_power = gpu_metrics(3)[:4] + b"\xff" * 18 + bytes(2) + b"\xff" * 96
    radeon = add(0, {"product_name": "Radeon Pro W7900\n", "gpu_metrics": no_power})
    unreadable = {HWMON + name: None for name in ("freq1_input", "power1_average", "temp1_input")}
    unreadable |= {"mem_busy_percent": "", "gpu_busy_percent": "busy\n", HWMON + "fan1_input": "-1"}
    unreadable |= {"pp_dpm_sclk": "0: 500Mhz\n1: 800Mhz *\n2: 2100Mhz\n"}
    unreadable |= {HWMON + "power1_input": "9000000\n"}
    unreadable |= {"gpu_metrics": gpu_metrics(4)[:3] + b"\x09" + gpu_metrics(4)[4:]}
    sparse = add(2, unreadable)
    asleep = add(10, {"power/runtime_status": "suspended\n", "product_name": "x", "unique_id": "1"})
    with asleep.watch() as reads:
        gpuobs = machine.attach(machine.start_job())
        before = sparse.wait_read(HWMON + "fan1_input")
        radeon.write({HWMON + "freq1_input": "500000000\n", "mem_info_vram_used": "0\n"})
        after = radeon.wait_read("gpu_busy_percent")
        assert warnings(gpuobs.stop()) == []
        assert set(reads()) <= {"power/runtime_status", "vendor", "device"}

    trace = session.trace()
    assert list(read.devices(trace).values()) == [
        ("Radeon Pro W7900", "AMD", "", "0000:01:00.0"),
        ("AMD GPU 74a1", "AMD", "", "0000:03:00.0"),
        ("AMD GPU 74a1", "AMD", "", "0000:0b:00.0"),
    ]
    found = read.counters(trace)
    assert sorted(found) == [0, 1]
    assert read.values_at(found[0], before - 500_000) == AMD_COUNTERS
    assert read.values_at(found[0], after) == AMD_COUNTERS | {"clock": 500, "memory_used": 0}
    wanted = AMD_COUNTERS | {"clock": 800, "power": 9, "temperature": 74.5}
    del wanted["utilisation"], wanted["memory_utilisation"], wanted["fan_speed"]
    assert read.values_at(found[1], after) == wanted
    assert read.frequencies(trace)[0].values() == [2_450_000, 500_000]
    assert [gap.args["reason"] for gap in read.counter_gaps(trace)] == ["GPU 2 is suspended"]


def test_each_version_of_gpu_metrics(machine, session):
    cards = {}
    for card, revision in enumerate([*METRICS_LAYOUTS, "wrong size"]):
        cards[revision] = machine.add_pci_device(f"0000:{card + 1:02x}:00.0", "amdgpu", AMD, card)
        content = gpu_metrics(revision) if card < 6 else b"\x28" + gpu_metrics(4)[1:] + bytes(8)
        cards[revision].write({"gpu_metrics": content})
    gpuobs = machine.attach(machine.start_job(), "--counter-period", "100ms")
    cards[8].wait_read("gpu_metrics", times=2)
    for revision in range(4, 9):
        grown = gpu_metrics(revision, (1000, 10, 250, 30, 500, 40), link_kib=700)
        cards[revision].write({"gpu_metrics": grown})
    # A round that follows a late one too closely gives no rates.
    cards[8].wait_read("gpu_metrics", times=6)
    assert warnings(gpuobs.stop()) == []

    found = read.counters(session.trace())
    assert sorted(found) == list(range(6))
    for gpu, revision in enumerate(METRICS_LAYOUTS):
        wanted = {"utilisation": 97, "memory_utilisation": 40, "clock": 2100, "memory_clock": 1300}
        wanted |= {"power": 500 + revision, "hotspot_temperature": 81, "memory_temperature": 69}
        wanted |= {"temperature": 58} if revision == 3 else {"temperature": 81, "energy": 1.5}
        if revision in (3, 6, 7, 8):
            shares = (100, 0, 0) if revision == 3 else (25, 50, 1)
            wanted |= zip((f"throttled_by_{k}" for k in ("power", "heat", "hardware")), shares)
        if revision > 3:
            assert found[gpu].pop("link_received").integral() == pytest.approx(1400 << 10)
            assert found[gpu].pop("link_sent").integral() == pytest.approx(2100 << 10)
        assert read.values(found[gpu]) == {name: [value] for name, value in wanted.items()}


def test_kfd_adds_processes_to_the_same_device(machine, session):
    job, stranger = machine.start_job(), machine.start_job()
    machine.add_pci_device("0001:c5:00.0", "amdgpu", AMD, 0).write(AMD_FILES)
    kfd = machine.sysfs / "class/kfd/kfd"
    for node, (id, location) in enumerate([(0, 0), (4100, 0xC500), (4200, 0xC501)]):
        properties = f"simd_count 8\nlocation_id {location}\ndomain 1\ndrm_render_minor 128\n"
        (kfd / f"topology/nodes/{node}").write({"gpu_id": f"{id}\n", "properties": properties})
    files = {"vram_4100": 1000, "vram_4200": 24, "sdma_4100": 5, "stats_4100/cu_occupancy": 104}
    files["stats_4100/evicted_ms"] = 0
    mine = kfd / f"proc/{job.pid}"
    mine.write(files)
    (kfd / f"proc/{stranger.pid}").write(files)
    gpuobs = machine.attach(job)
    mine.wait_read("stats_4100/evicted_ms", times=1)
    mine.write({"sdma_4100": 50_005, "stats_4100/evicted_ms": 20})
    mine.wait_read("stats_4100/evicted_ms", times=4)
    assert warnings(gpuobs.stop()) == []

    trace = session.trace()
    assert list(read.devices(trace).values()) == [("AMD GPU 74a1", "AMD", "", "0001:c5:00.0")]
    assert read.values(read.memory(trace)) == {(0, None): [5 << 30], (0, job.pid): [1024]}
    found = read.process_counters(trace)
    assert found.pop((job.pid, "GPU 0 process_compute_units")).values() == [104]
    assert {key: series.integral() / 100 for key, series in found.items()} == {
        (job.pid, "GPU 0 process_utilisation sdma"): pytest.approx(0.05),
        (job.pid, "GPU 0 process_evicted"): pytest.approx(0.02),
    }


def test_intel_and_devfreq_beside_nvidia(nvidia, session):
    i915 = nvidia.add_pci_device("0000:00:02.0", "i915", INTEL, 0) / "drm/card0"
    i915.write({"gt_act_freq_mhz": "1300\n", "gt_cur_freq_mhz": "1450\n"})
    i915.write({"power/rc6_enable": "0\n", "power/rc6_residency_ms": "0\n"})
    i915.write({"gt/gt0/throttle_reason_pl1": "0\n", "gt/gt0/throttle_reason_pl2": "1\n"})
    xe = nvidia.add_pci_device("0000:03:00.0", "xe", INTEL, 1)
    idle, energy = "tile0/gt0/gtidle/idle_residency_ms", HWMON + "energy2_input"
    xe.write({idle: 9000, energy: 7_000_000, HWMON + "temp2_input": 48000, HWMON + "power2_max": 0})
    (xe / "tile0/gt0/freq0").write(
        {"act_freq": 2400, "cur_freq": 2450, "throttle/reason_thermal": 0}
    )
    devfreq = nvidia.sysfs / "class/devfreq"
    for name in ("3d00000.gpu", "soc:qcom,gpubw", "dmc", "17000000.ga10b"):
        (devfreq / name).write({"cur_freq": "585000000\n"})
    devfreq.write({"17000000.ga10b/device/driver": Path("../gk20a")})
    gpuobs = nvidia.attach(nvidia.start_job())
    nvidia.values.wait_read("0/clock", times=2)
    devfreq.wait_read("3d00000.gpu/cur_freq", times=2)
    xe.wait_read("tile0/gt0/freq0/act_freq", times=2)
    before = xe.wait_read(energy, times=2)
    xe.write({idle: 9020, energy: 10_000_000})
    devfreq.write({"3d00000.gpu/cur_freq": "257000000\n"})
    devfreq.wait_read("3d00000.gpu/cur_freq")
    after = xe.wait_read(energy, times=4)
    assert warnings(gpuobs.stop()) == []

    trace = session.trace()
    assert [(name, address) for name, _, _, address in read.devices(trace).values()][1:] == [
        ("Intel GPU 74a1", "0000:00:02.0"),
        ("Intel GPU 74a1", "0000:03:00.0"),
        ("3d00000.gpu", ""),
        ("17000000.ga10b", ""),
    ]
    frequencies = read.frequencies(trace)
    kilohertz = [1_980_000, 1_300_000, 2_400_000, 585_000, 585_000]
    assert read.values_at(frequencies, before - 500_000) == dict(enumerate(kilohertz))
    assert frequencies[3].at(after) == 257_000
    found = read.counters(trace)
    assert read.values(found[1]) == {
        "clock": [1300],
        "requested_clock": [1450],
        "throttled_by_power": [100],
    }
    assert found[2].pop("power").integral() == pytest.approx(3)
    awake = found[2].pop("utilisation")
    assert (awake[-1][0] - awake[0][0]) / 1e9 - awake.integral() / 100 == pytest.approx(0.02, 1e-4)
    assert read.values(found[2]) == {
        "clock": [2400],
        "requested_clock": [2450],
        "energy": [7, 10],
        "temperature": [48],
        "throttled_by_heat": [0],
    }


HOLDER = """
import os, sys
for fd, node in enumerate(sys.argv[1:], 10):
    os.dup2(os.open(node, os.O_PATH), fd)
child = os.fork()
if child:
    print("ready", child, flush=True)
sys.stdin.read()
"""


def test_fdinfo_counts_each_client_once(machine, session):
    """No DRM driver is here, so files of the test cover /proc/PID/fdinfo for gpuobs alone."""
    nodes = []
    for card, driver in enumerate(["i915", "xe", "xe"]):
        device = machine.add_pci_device(f"0000:0{card + 1}:00.0", driver, INTEL, card)
        machine.sysfs.write({f"dev/char/226:{200 + card}/device": device.root})
        nodes.append(Files(session.folder / "dev/dri").root / f"renderD{200 + card}")
        os.mknod(nodes[-1], stat.S_IFCHR, os.makedev(226, 200 + card))
    device.write({"power/runtime_status": "suspended\n"})
    job = session.start(sys.executable, "-c", HOLDER, *[nodes[0]] * 3, *nodes[1:])
    child = job.wait_ready()
    # The second node is a partition's, and KFD knows that GPU too, but not this work on it.
    machine.sysfs.write({"dev/char/226:201/device": (machine.sysfs / "platform/xcp_0").root})
    kfd = machine.sysfs / "class/kfd/kfd"
    kfd.write({"topology/nodes/1/gpu_id": 5, "topology/nodes/1/properties": "location_id 512\n"})
    (kfd / f"proc/{min(job.pid, child)}").write({"vram_5": 0, "sdma_5": 0})

    def i915(client, render_ns, video_ns=0):
        return (
            f"pos:\t0\ndrm-driver:\ti915\ndrm-client-id:\t{client}\n"
            "drm-total-system0:\t9 MiB\ndrm-resident-system0:\t2 MiB\ndrm-memory-system0:\t2 MiB\n"
            f"drm-engine-render:\t{render_ns} ns\n"
            f"drm-engine-capacity-video:\t2\ndrm-engine-video:\t{video_ns} ns\n"
        )

    def xe(cycles, total):
        return (
            "drm-driver:\txe\ndrm-pdev:\t0000:02:00.0\n"
            "drm-client-id:\t1\ndrm-resident-vram0:\t300 KiB\n"
            f"drm-resident-gtt:\t512\ndrm-cycles-rcs:\t{cycles}\ndrm-total-cycles-rcs:\t{total}\n"
        )

    info = Files(session.folder / "fdinfo")
    info.write({"10": i915(1, 10**9), "11": i915(1, 10**9), "12": i915(2, 0), "13": xe(0, 0)})
    info.write({"14": xe(0, 0)})
    cover = f"""for pid in {job.pid} {child}; do mount --bind {info.root} /proc/$pid/fdinfo; done
        exec "$@" """
    with info.watch() as reads:
        gpuobs = machine.attach(job, prefix=["unshare", "--mount", "sh", "-ec", cover, "sh"])
        wait_until(lambda: reads()["13"] >= 2, "the first round")
        for render_ns, cycles in ((10**9 - 5_000_000, 0), (10**9 + 30_000_000, 300)):
            both = dict.fromkeys(["10", "11"], i915(1, render_ns))
            info.write(both | {"12": i915(2, 10_000_000, 60_000_000), "13": xe(cycles, 4 * cycles)})
            info.wait_read("13", times=6)
        assert warnings(gpuobs.stop()) == []
        assert "14" not in reads()

    trace = session.trace()
    first = min(job.pid, child)
    assert len(read.devices(trace)) == 3
    used = {key: series.values()[-1] for key, series in read.memory(trace).items()}
    assert used == {(0, first): 4 << 20, (1, first): 300 << 10}
    assert read.memory(trace)[1, first].values() in ([300 << 10], [0, 300 << 10])
    found = {name: series for (_, name), series in read.process_counters(trace).items()}
    assert {pid for pid, _ in read.process_counters(trace)} == {first}
    assert found.pop("GPU 1 process_utilisation sdma").values() == [0]
    assert found.pop("GPU 1 process_host_memory").values() == [512]
    assert found.pop("GPU 1 process_utilisation rcs")[0][1] == 25
    assert {name: series.integral() / 100 for name, series in found.items()} == {
        "GPU 0 process_utilisation render": pytest.approx(0.04, 0.01),
        "GPU 0 process_utilisation video": pytest.approx(0.03, 0.01),
    }
