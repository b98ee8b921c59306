"""Perfetto's config files, and the options and the command that are about counters."""
import subprocess

import pytest

from tools import device_trace as read
from tools.machine_files import warnings
from tools.session import GPUOBS, IN_NAMESPACE, STEPS

FREQUENCY = """
data_sources: {
  config {
    name: "linux.ftrace"
    ftrace_config { ftrace_events: "power/gpu_frequency" }
  }
}
"""
COUNTERS = """
data_sources: {
  config {
    name: "gpu.counters"
    gpu_counter_config {
      counter_period_ns: 1000000
      counter_ids: 1 counter_ids: 3 counter_ids: 106 counter_ids: 107 counter_ids: 109
    }
  }
}
"""
CLEAN = """duration_ms: 1
data_sources { config { name: "gpu.counters" gpu_counter_config {
counter_ids: 7001 counter_ids: 7002 counter_names: "no_such" } } }
data_sources { config { name: "track_event" } }
"""


def record(machine, text, *args):
    """Without a target, so in a PID namespace of its own."""
    path = machine.session.folder / "config.pbtxt"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return machine.start_gpuobs("--config", path.name, *args, prefix=IN_NAMESPACE).finish()


def refusal(session, *args):
    return session.gpuobs(*args).finish(2).stderr


def test_the_five_counters_of_every_vendor(nvidia, session):
    amd = nvidia.add_pci_device("0000:01:00.0", "amdgpu", 0x1002, 0)
    amd.write({"gpu_busy_percent": 5, "mem_busy_percent": 6, "mem_info_vram_used": 7})
    (amd / "hwmon/hwmon0").write(
        {"freq1_input": 8 * 10**8, "power1_input": 9 * 10**6, "temp1_input": 10_000}
    )
    nvidia.with_dcmi()
    nvidia.values.write({"ids": 9, "9/npus": 1})
    ascend = {"load13": 11, "hbm": "64 0 12", "frequency7": 1300, "power": 140, "temperature": 15}
    nvidia.values.write({f"9.0/{name}": value for name, value in ascend.items()})
    gpuobs = record(nvidia, COUNTERS, "-d", "500ms")
    assert "recording all processes" in gpuobs.stderr and warnings(gpuobs) == []

    trace = session.trace()
    found = read.counters(trace)
    names = ["utilisation", "memory_used", "clock", "power", "temperature"]
    assert [read.values(found[gpu]) for gpu in range(3)] == [
        {name: [value] for name, value in zip(names, values)}
        for values in (
            [87, 30 << 30, 1980, 612.5, 71],
            [5, 7, 800, 9, 10],
            [11, 12 << 20, 1300, 14, 15],
        )
    ]
    times = [ts for ts, _ in found[0]["clock"]]
    periods = sorted(later - earlier for earlier, later in zip(times, times[1:]))
    assert 0.8e6 < periods[len(periods) // 2] < 1.2e6
    assert read.frequencies(trace) == {} == read.memory(trace)


def test_the_frequency_event_is_polled_where_the_kernel_lacks_it(nvidia, session):
    gpuobs = record(
        nvidia, FREQUENCY + "duration_ms: 300 compression_type: COMPRESSION_TYPE_DEFLATE"
    )
    assert warnings(gpuobs) == []
    trace = session.trace(as_is=True)
    assert read.values(read.frequencies(trace)) == {0: [1_980_000]}
    assert read.counters(trace) == {}


def test_what_the_machine_lacks_is_a_warning_that_names_it(machine, session):
    more = """data_sources { config { name: "linux.ftrace" ftrace_config {
        ftrace_events: ["no/such", "lock/*_end", "../x"] atrace_apps: "x" } } }
        write_into_file: true duration_ms: 1"""
    assert warnings(record(machine, FREQUENCY + COUNTERS + more)) == [
        "config.pbtxt:19:71: field data_sources.config.ftrace_config.atrace_apps is ignored",
        "tracepoint no/such: this kernel has no such tracepoint",
        "tracepoint lock/*_end: lock/contention_end: it can fire inside the ring's own lock, "
        "which would hang the machine",
        "tracepoint ../x: '../x' is not GROUP/NAME, such as sched/sched_switch",
        "counter 1 (utilisation): no device here has reported it",
        "counter 3 (memory_used): no device here has reported it",
        "counter 106 (clock): no device here has reported it",
        "counter 107 (power): no device here has reported it",
        "counter 109 (temperature): no device here has reported it",
        "tracepoint power/gpu_frequency: this kernel has none, "
        "and no device here can be polled for it",
    ]
    assert read.devices(session.trace()) == {}


def test_names_globs_sizes_and_a_target(nvidia, session):
    text = """buffers { size_kb: 100 } buffers { size_kb: 100 } max_file_size_bytes: 0x4000
        duration_ms: 1 data_sources { config {
        gpu_counter_config { counter_names: ["*clock", "power"] counter_period_ns: 5 }
        name: "gpu.counters.adreno" } }"""
    (session.folder / "config").write_text(text)
    job = session.start_ready(STEPS, "ready", "launch=200000", "ready")
    args = ["--config", "config", "-d", "1h", "--compress", "none", "--pid", str(job.pid)]
    gpuobs = nvidia.start_gpuobs(*args)
    nvidia.values.wait_read("0/clock", times=80)
    with gpuobs.stopped():
        job.go()
        job.wait_ready()
    assert "stopped at --max-size" in gpuobs.finish().stderr
    assert "counter_period_ns is not between 1 ms and 1 h; using 1.0 ms" in warnings(gpuobs)
    assert gpuobs.number(r"^lost: ([\d,]+) calls") > 190_000
    assert session.output.stat().st_size <= 0x4000
    assert set(read.counters(session.trace(may_have_losses=True))[0]) == {
        "clock",
        "memory_clock",
        "power",
    }


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.encode("utf-16"),
        '# é { " \n' + CLEAN.replace("\n", " # counter_ids: 9 }\n") + "# no line end",
        CLEAN.replace(" {", ": {").replace(" ", "\t"),
        CLEAN.replace("7001 counter_ids: 7002", "[7001, 0x1b5a]").replace(
            '"no_such"', "['no\\x5f' \"such\",]"
        ),
        CLEAN.replace("{", "<").replace("}", ">;").replace("7001", "7001,"),
        CLEAN.replace("\ndata_sources {", ", {").replace("1, {", "1 data_sources: [{") + "]",
    ],
    ids=["crlf", "cr", "bom", "utf-16", "comments", "colons", "lists", "angles", "message list"],
)
def test_other_spellings_read_like_a_clean_config(machine, text):
    assert [warning.split(": ", 1)[1] for warning in warnings(record(machine, text))][:4] == [
        "counter 7001 is not one of gpuobs's; `gpuobs counters` lists them",
        "counter 7002 is not one of gpuobs's; `gpuobs counters` lists them",
        "counter no_such is not one of gpuobs's; `gpuobs counters` lists them",
        "data source track_event is not one of gpuobs's, and is left out",
    ]


@pytest.mark.parametrize(
    "text, message",
    [
        ("duration_ms 5", ":1:13: expected ':' or '{', not '5'"),
        ("\ufeff# é\r\nbuffers {\r\n  size_kb: }", ":3:12: expected a value, not '}'"),
        ("buffers { size_kb: 1", ":1:9: no '}' closes this"),
        ("buffers {} }", ":1:12: expected a field's name, not '}'"),
        ('x: "é" y: "abc\n"', ":1:11: this string does not end on its line"),
        ('x: "a\\q"', ":1:6: unknown escape in a string"),
        ("x: [1 2]", ":1:7: expected ',' or ']', not '2'"),
        ("x: [1,", ":1:7: expected a value, but the file ends"),
        ("x: “a”", ":1:4: expected a value, not the byte 0xe2"),
        ("x: 1\0", ":1:5: expected a field's name, not the byte 0x00"),
        ("duration_ms: -5", ":1:14: duration_ms takes a whole number from 0 up"),
        ("duration_ms: 99999999999999999999", ":1:14: duration_ms takes a whole number"),
        ("data_sources { config { name: x } }", ":1:31: name takes a string in quotes"),
        ("\ndata_sources { config {} }", ":2:14: this data source has no name"),
        ("a{" * 65 + "}" * 65, ":1:130: nested more than 64 levels deep"),
        ("#" * (2**20 + 1), " is over 1 MB"),
    ],
    ids=range(16),
)
def test_a_bad_config_is_refused_with_its_place(session, text, message):
    (session.folder / "bad").write_bytes(text.encode())
    said = refusal(session, "--config", "bad", "--", "touch", "ran")
    assert said.startswith("gpuobs: bad" + message) and said.count("\n") == 1
    assert [path.name for path in session.folder.iterdir()] == ["bad"]


def test_an_empty_config_is_pointed_out(machine):
    assert warnings(record(machine, "", "-d", "1ms")) == [
        "config.pbtxt is empty, so the defaults hold"
    ]


def test_a_config_at_the_limits_is_read(machine):
    text = "duration_ms: 1 " + "a{" * 64 + "}" * 64
    assert warnings(record(machine, text.ljust(2**20))) == [
        "config.pbtxt:1:17: field a is ignored"
    ]


@pytest.mark.parametrize(
    "args, message",
    [
        (["--config", "/dev/zero"], "/dev/zero is over 1 MB"),
        (["--config", "missing"], "cannot read missing: No such file"),
        (["--config", "."], "cannot read .: Is a directory"),
        (["--counter-period", "999us"], "'999us' is not between 1ms and 1h"),
        (["--counters", "clock,speed"], "'speed' is no counter's id or name"),
        (["--sysfs", "missing"], "--sysfs: missing: No such file"),
        (["--tracepoint", "a/b/c"], "'a/b/c' is not GROUP/NAME"),
    ],
)
def test_bad_options(session, args, message):
    assert message in refusal(session, *args, "--", "true")


def test_without_counters_no_library_is_loaded(nvidia, session):
    with nvidia.values.watch() as reads:
        nvidia.start_gpuobs("--counters", "none", "--", "sleep", "0.2").finish()
        args = ["--counters", "none", "--tracepoint", "power/gpu_frequency", "--", "true"]
        session.gpuobs(*args, env=nvidia.environment).finish(125)
        assert reads() == {}
    assert read.devices(session.trace()) == {}


def test_the_list_of_counters(nvidia):
    nvidia.add_pci_device("0000:01:00.0", "amdgpu", 0x1002, 0).write({"gpu_busy_percent": 5})
    command = [GPUOBS, "counters", "--sysfs", nvidia.sysfs.root]
    devices, table = subprocess.check_output(command, env=nvidia.environment, text=True).split(
        "\n\n"
    )
    assert [line.split()[:4] for line in devices.splitlines()[1:]] == [
        ["0", "NVIDIA", "0000:3b:00.0", "NVIDIA"],
        ["1", "AMD", "0000:01:00.0", "AMD"],
    ]
    rows = [line.split()[:4] for line in table.splitlines()[1:]]
    gpus = {name: where for _, name, _, where in rows}
    assert (gpus["utilisation"], gpus["clock"], gpus["health"]) == ("0-1", "0", "-")

    # These are released, so rows may be added here but never changed.
    assert ", ".join(" ".join(row[:3]) for row in rows) == (
        "1 utilisation %, 2 memory_utilisation %, 3 memory_used B, 4 memory_total B, "
        "5 memory_bandwidth %, 6 host_memory_used B, 10 sm_busy %, 11 sm_occupancy %, "
        "12 tensor_busy %, 13 ai_core_busy %, 14 vector_busy %, 15 ai_cpu_busy %, "
        "20 pcie_sent B/s, 21 pcie_received B/s, 22 link_sent B/s, 23 link_received B/s, "
        "30 throttle_reasons -, 31 throttled_by_power %, 32 throttled_by_heat %, "
        "33 throttled_by_hardware %, 40 health -, 104 memory_clock MHz, 105 requested_clock MHz, "
        "106 clock MHz, 107 power W, 108 power_limit W, 109 temperature C, "
        "110 memory_temperature C, 111 hotspot_temperature C, 112 energy J, 113 voltage V, "
        "114 fan_speed rpm, 200 process_memory B, 201 process_host_memory B, "
        "202 process_utilisation %, 203 process_compute_units -, 204 process_evicted %"
    )
