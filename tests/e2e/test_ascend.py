"""Ascend's counters, on the stand-ins for DCMI and npu-smi."""
from tools import device_trace as read
from tools.machine_files import warnings
from tools.programs import run
from tools.session import ROOT

MB = 1 << 20
TABLES = ROOT / "tests/data/npu-smi"
HBM_CHIP = {
    "name": "910B3",
    "pci": "0x19e5 0 0xc1 0 0",
    "load2": 2,
    "load3": 4,
    "load10": 27,
    "load12": 31,
    "load13": 65,
    "hbm": "65536 1600 3400 44 0",
    "frequency7": 1800,
    "frequency9": 2000,
    "power": 935,
    "temperature": 51,
    "health": 0,
    "processes": "",
}
HBM_COUNTERS = {
    "utilisation": 65,
    "ai_core_busy": 2,
    "ai_cpu_busy": 4,
    "vector_busy": 31,
    "memory_bandwidth": 27,
    "memory_used": 3400 * MB,
    "memory_total": 65536 * MB,
    "memory_clock": 1600,
    "memory_temperature": 44,
    "clock": 1800,
    "power": 93.5,
    "temperature": 51,
    "health": 0,
}


def chip(folder, values):
    return {f"{folder}/{name}": value for name, value in values.items()}


def without(values, *names):
    return {name: value for name, value in values.items() if name not in names}


def test_910b_910c_and_310p_through_dcmi(machine, session):
    job = machine.start_job()
    machine.with_dcmi()
    many = " ".join(f"{4_000_000 + i} 1" for i in range(63))
    ddr = {
        "name": "310P3",
        "pci": "0x19e5 0 0x81 0 0",
        "load2": 17,
        "load5": 9,
        "health": 2**32 - 1,
    }
    machine.values.write(
        {"init": 0, "ids": "215 3 224", "215/npus": 1, "3/npus": 2, "224/chips": 3}
        | chip("215.0", HBM_CHIP | {"processes": f"{many} {job.pid} {5 << 30}"})
        | chip(
            "3.0",
            HBM_CHIP | {"name": "Ascend910", "load13": 66, "load3": "error -8255", "pci": None},
        )
        | chip("3.1", HBM_CHIP | {"name": "Ascend910", "load13": None, "pci": None})
        | chip("224.0", ddr | {"ddr_v3": "44000 40000 451", "temperature": 0x7FFD})
        | chip("224.1", ddr | {"ddr_v2": "44000 451 25", "temperature": 60})
        | {"224.2/type": 1, "224/power": 420}
    )
    gpuobs = machine.attach(job)
    before = machine.values.wait_read("224.1/health")
    machine.values.write(chip("215.0", {"frequency7": 800, "health": 2, "load13": "error -8005"}))
    with machine.values.watch() as reads:
        after = machine.values.wait_read("224.1/health")
        assert "3.0/load3" not in reads()
    assert warnings(gpuobs.stop()) == []

    trace = session.trace()
    assert list(read.devices(trace).values()) == [
        ("Ascend 910B3 (card 215, chip 0)", "Huawei", "", "0000:c1:00.0"),
        ("Ascend910 (card 3, chip 0)", "Huawei", "", ""),
        ("Ascend910 (card 3, chip 1)", "Huawei", "", ""),
        ("Ascend 310P3 (card 224, chip 0)", "Huawei", "", "0000:81:00.0"),
        ("Ascend 310P3 (card 224, chip 1)", "Huawei", "", "0000:81:00.0"),
    ]
    found = read.counters(trace)
    of_ddr = {"utilisation": 17, "ai_core_busy": 17, "memory_bandwidth": 9, "memory_clock": 451}
    of_ddr["memory_total"] = 44000 * MB
    assert [read.values_at(found[gpu], before - 500_000) for gpu in range(5)] == [
        HBM_COUNTERS,
        without(HBM_COUNTERS, "ai_cpu_busy") | {"utilisation": 66},
        without(HBM_COUNTERS, "power") | {"utilisation": 2},
        of_ddr | {"memory_used": 4000 * MB, "power": 42},
        of_ddr | {"memory_used": 11000 * MB, "temperature": 60},
    ]
    assert read.values_at(found[0], after) == HBM_COUNTERS | {"clock": 800, "health": 2}
    [gap] = read.counter_gaps(trace)
    assert "GPU 0 cannot be read, utilisation" in gap.name and gap.ts < after
    assert read.frequencies(trace)[0].values() == [1_800_000, 800_000]
    assert read.memory(trace)[0, job.pid].values() == [5 << 30]


def test_the_950_through_a_library_whose_dependency_is_beside_it(machine, session):
    job = machine.start_job()
    driver = (machine.values / "driver").root
    run(
        "gcc",
        "-shared",
        "-xc",
        "/dev/null",
        "-o",
        driver / "libc_sec.so",
        "-Wl,-soname,libc_sec.so",
    )
    source = ROOT / "tests/standins/dcmi.c"
    needs = ["-Wl,--no-as-needed", driver / "libc_sec.so"]
    run(
        "gcc",
        "-shared",
        "-fPIC",
        "-D_GNU_SOURCE",
        f"-I{ROOT}/tests",
        source,
        *needs,
        "-o",
        driver / "libdcmi.so",
    )
    machine.environment["GPUOBS_DCMI_LIB"] = str(driver / "libdcmi.so")
    machine.values.write(
        {"init_v2": 0, "ids": "4 6"}
        | chip("4", HBM_CHIP | {"name": "950PR"})
        | chip("6", HBM_CHIP | {"name": "950PR", "power": 3000, "processes": f"{job.pid} 77"})
    )
    gpuobs = machine.attach(job)
    after = machine.values.wait_read("6/health")
    assert warnings(gpuobs.stop()) == []
    trace = session.trace()
    assert [read.values_at(gpu, after) for gpu in read.counters(trace).values()] == [
        HBM_COUNTERS,
        HBM_COUNTERS | {"power": 300},
    ]
    assert read.memory(trace)[1, job.pid].values() == [77]


def test_npu_smi_takes_over_from_a_dcmi_that_is_refused(machine, session):
    job = machine.start_job()
    machine.with_dcmi()
    machine.with_npu_smi()
    table = (TABLES / "910c.txt").read_text().replace("| 4242   ", f"| {job.pid:<7}")
    usages = (TABLES / "910c-usages.txt").read_text()
    machine.values.write({"init": "error -8020", "info": table, "usages2": usages})
    machine.values.write({"usages5": "Aicore Usage Rate(%) : 93\nChip ID : 1"})
    gpuobs = machine.attach(job, "--counter-period", "1ms")
    before = machine.values.wait_read("usages5", times=1)
    machine.values.write({"info": table.replace("171.4", "350.0")})
    machine.values.wait_read("info", times=1)
    after = machine.values.wait_read("usages2", times=1)
    [warning] = warnings(gpuobs.stop())
    assert "-8020, they are held by another container or process; trying npu-smi" in warning
    assert not (machine.values.root / "overlaps").exists()

    trace = session.trace()
    assert [(name, address) for name, _, _, address in read.devices(trace).values()] == [
        ("Ascend910 (card 2, chip 0)", "0000:4d:00.0"),
        ("Ascend910 (card 2, chip 1)", "0000:4f:00.0"),
        ("Ascend910 (card 5, chip 0)", "0000:b1:00.0"),
        ("Ascend910 (card 5, chip 1)", "0000:b3:00.0"),
    ]
    found = read.counters(trace)
    first = {"utilisation": 71, "ai_core_busy": 8, "vector_busy": 35, "memory_bandwidth": 22}
    first |= {"memory_used": 3207 * MB, "memory_total": 65536 * MB}
    first |= {"power": 171.4, "temperature": 39, "health": 0}
    assert read.values_at(found[0], before) == first
    assert read.values_at(found[0], after) == first | {"power": 350}
    second = without(first, "power", "vector_busy", "memory_bandwidth")
    second |= {"utilisation": 49, "ai_core_busy": 15, "memory_used": 48112 * MB, "temperature": 41}
    assert read.values_at(found[1], after) == second
    # The AI Core stands in where the usages have no more, but not where they have failed.
    assert "utilisation" not in found[2]
    assert found[3]["utilisation"].values() == [93] and found[3]["health"].values() == [1]
    assert read.memory(trace)[1, job.pid].values() == [45020 * MB]


def test_a_named_library_that_is_missing_is_named(machine, session):
    machine.environment["GPUOBS_DCMI_LIB"] = "/no/libdcmi.so"
    gpuobs = machine.attach(machine.start_job())
    gpuobs.wait_for_message("GPUOBS_DCMI_LIB: /no/libdcmi.so: No such file")
    assert len(warnings(gpuobs.stop())) == 1
