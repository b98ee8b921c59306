"""CUDA's device times, on a stand-in driver and on stand-ins from CUPTI's real headers."""
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from conftest import skip_outside_ci
from tools import device_trace
from tools.cupti import (
    HOLDER,
    MAJORS,
    STREAMS,
    assert_is_true,
    checked_work,
    standin_cupti,
    true_work,
    with_cupti,
)
from tools.device_times import (
    TIMED,
    device_gaps,
    device_work,
    gap_reasons,
    launches_with_work,
    with_agent,
)
from tools.machine_files import nvidia_gpu, warnings

# In microseconds. A wait still finds it running on a busy machine.
LONG = 150_000
HUNG = 3_600_000_000
DORMANT = "subscribers=0 callbacks=0 activities=0 buffers=0"
DRIVER_12 = {"STANDIN_DRIVER_VERSION": "12090"}


@pytest.fixture(autouse=True)
def standins():
    if not all(standin_cupti(major).exists() for major in MAJORS):
        skip_outside_ci("CUPTI's headers are not installed")


@pytest.fixture
def no_other_cupti_12():
    """The loader's cache and the usual toolkit would come first, or fill in."""
    cached = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    if "libcupti.so.12" in cached or any(Path("/usr/local/cuda/").rglob("libcupti.so.12")):
        skip_outside_ci("this machine has a CUPTI 12 of its own")


def record(session, steps, args=(), major=13, **variables):
    environment = os.environ | with_cupti(major) | variables
    return session.record(STREAMS, *steps.split(), args=[*TIMED, *args], env=environment)


def start_service(session, steps, **variables):
    environment = with_agent(**with_cupti() | variables)
    return session.start_ready(STREAMS, *steps.split(), env=environment)


def record_until_ready(session, service):
    """Returns gpuobs, and what the service has printed meanwhile."""
    gpuobs = session.attach(service, *TIMED)
    output = run_until_ready(service)
    return gpuobs.stop(), output


def run_until_ready(service):
    service.stdout = ""
    service.go()
    service.read_until_ready()
    return service.stdout


def whole_trace(session, gpuobs):
    trace = session.trace()
    assert (warnings_but_overhead(gpuobs), gap_reasons(trace)) == ([], [])
    assert "without device times" not in gpuobs.stderr and "of the agent" not in gpuobs.stderr
    return trace


def warnings_but_overhead(gpuobs):
    return [warning for warning in warnings(gpuobs) if not warning.startswith("overhead")]


def calls_of(work):
    return [call.args.get("call", call.name) for call in work.calls]


def ended_by(trace, work):
    """For each wait in order, the names of the work whose arrows lead to it."""
    return [[each.name for each in work if wait in each.waits] for wait in trace.calls("sync")]


@pytest.mark.parametrize("major", MAJORS)
def test_each_kind_of_work_has_its_slice(session, major):
    steps = "init kernel=_ZN2at4gemmIfEEvPT_ launch=700 stream=1 upload=4096 download=8192"
    steps += " copy=100 fill=300 device=1 stream=2 peer=200"
    gpuobs = record(session, f"{steps} launch=40 sleep=2000", major=major)
    work = checked_work(whole_trace(session, gpuobs), gpuobs.stdout)
    keys = ("kind", "bytes", "direction", "device", "stream", "in_graph")
    assert {(*calls_of(each), each.name, *map(each.args.get, keys)) for each in work} == {
        ("cuLaunchKernel", "at::gemm", "kernel", None, None, 0, 7, None),
        ("cuMemcpyHtoDAsync_v2", "copy HtoD", "copy", 4096, "HtoD", 0, 11, None),
        ("cuMemcpyDtoHAsync_v2", "copy DtoH", "copy", 8192, "DtoH", 0, 11, None),
        ("cuMemcpyAsync", "copy DtoD", "copy", 100, "DtoD", 0, 11, None),
        ("cuMemsetD8Async", "fill", "fill", 300, "fill", 0, 11, None),
        ("cuMemcpyPeerAsync", "copy PtoP", "copy", 200, "PtoP", 1, 12, None),
        ("cuLaunchKernel", "at::gemm", "kernel", None, None, 1, 12, None),
    }
    kernel = work[0]
    assert kernel.args["kernel_demangled_name"] == "void at::gemm<float>(float*)"
    assert (kernel.shape("grid"), kernel.shape("workgroup")) == ("2,3,4", "32,5,6")
    assert kernel.track == f"GPU 0 stream 7 (pid {kernel.pid})"


@pytest.mark.parametrize("layer", ["", "runtime"])
@pytest.mark.parametrize("args", [[], ["--entry-only"]], ids=["timed", "entry_only"])
def test_each_launch_of_four_threads_has_one_slice_and_one_arrow(session, layer, args):
    gpuobs = record(session, f"init {layer} kernel=k threads=200", args)
    trace = whole_trace(session, gpuobs)
    checked_work(trace, gpuobs.stdout)
    durations = {}
    for call, work in sorted(launches_with_work(trace), key=lambda pair: pair[0].ts):
        durations.setdefault((call.tid, work.track), []).append(work.dur)
    assert list(durations.values()) == [list(range(1000, 201_000, 1000))] * 4


def test_the_layers_of_a_copy_may_have_correlation_ids_of_their_own(session):
    steps = f"init runtime kernel=k upload=64 launch=10 launch={LONG} sync"
    gpuobs = record(session, steps, STANDIN_OWN_IDS="1")
    trace = whole_trace(session, gpuobs)
    work = checked_work(trace, gpuobs.stdout)
    assert list(map(calls_of, work)) == [["cudaMemcpyAsync"], *[["cudaLaunchKernel"]] * 2]
    assert [len(each.waits) for each in work] == [0, 0, 1]


def test_overlapping_kernels_all_survive(session):
    steps = f"init stream=1 kernel=a launch={LONG} kernel=straddles launch={LONG}-50000"
    steps += f" kernel=inside launch=1000-20000 stream=2 kernel=beside launch={LONG} sync_device"
    gpuobs = record(session, steps)
    trace = whole_trace(session, gpuobs)
    work = {each.name: each for each in checked_work(trace, gpuobs.stdout)}
    launches_with_work(trace)
    for first, second in [("a", "straddles"), ("straddles", "inside"), ("a", "beside")]:
        assert work[first].ts < work[second].ts < work[first].ts + work[first].dur


@pytest.mark.parametrize("major, layer", [(12, ""), (13, "runtime")])
def test_a_replay_leads_to_all_its_work_and_the_last_of_it_to_the_wait(session, major, layer):
    steps = f"init {layer} stream=1 capture kernel=first launch=10 fill=8 upload=16 peer=32"
    steps += f" kernel=last launch={LONG} instantiate replay sync replay sync"
    gpuobs = record(session, steps, major=major)
    trace = whole_trace(session, gpuobs)
    work = checked_work(trace, gpuobs.stdout)
    replays = [call for call in trace.calls("launch") if "GraphLaunch" in call.name]
    assert len(replays) == 2
    assert [(each.name, each.args["in_graph"], each.calls, each.waits) for each in work] == [
        (name, 1, [replay], [wait] * (name == "last"))
        for replay, wait in zip(replays, trace.calls("sync"))
        for name in ("first", "fill", "copy HtoD", "copy PtoP", "last")
    ]


@pytest.mark.parametrize("layer, args", [("runtime", []), ("", ["--entry-only"])])
def test_what_never_runs_gives_no_slice_gap_or_count(session, layer, args):
    steps = f"init {layer} stream=1 kernel=k fail upload=0 capture launch=5 upload=8 instantiate"
    gpuobs = record(session, f"{steps} kernel=runs launch={LONG} sync fail", args)
    trace = whole_trace(session, gpuobs)
    [work] = checked_work(trace, gpuobs.stdout)
    assert work.calls == [trace.calls("launch")[2]]
    assert args or work.waits == trace.calls("sync")
    assert "on the device: 1 kernel in 150.0 ms, 0 transfers" in gpuobs.stderr


def test_much_work_behind_a_long_kernel_loses_nothing(session):
    """Each new thread begins with short buffers, of which there would be too few."""
    steps = "init kernel=k launch=500000 " + "from_new_thread=1 " * 300
    gpuobs = record(session, steps + "sync")
    checked_work(whole_trace(session, gpuobs), gpuobs.stdout)


def test_a_wait_gets_an_arrow_from_the_work_that_ended_it(session):
    # Just after the work that ends each wait, some ends that it does not cover.
    steps = f"""init kernel=early stream=3 launch=10
        stream=1 launch=10 kernel=on_stream launch={LONG} stream=2 kernel=beside launch={LONG}
        kernel=before_event launch={LONG} record kernel=short launch=1
        kernel=after_event launch={LONG}
        device=1 stream=4 kernel=elsewhere launch={3 * LONG} device=0
        stream=1 sync stream=3 sync sync_event sync_device sync_device"""
    gpuobs = record(session, steps + " device=1 sync_device")
    trace = whole_trace(session, gpuobs)
    work = checked_work(trace, gpuobs.stdout)
    wanted = [["on_stream"], [], ["before_event"], ["after_event"], []]
    assert ended_by(trace, work)[:-1] == wanted


def test_waits_get_their_arrows_on_a_device_that_is_never_idle(session):
    """No flush then finds a buffer whose work has all ended, unless that buffer is full."""
    steps = "init kernel=k launch=100000" + " record launch=100000 sync_event" * 15
    gpuobs = record(session, steps + " sync")
    trace = whole_trace(session, gpuobs)
    work, waits = checked_work(trace, gpuobs.stdout), trace.calls("sync")
    assert len(waits) == 16
    for each, wait in zip(work, waits):
        assert each.waits == [wait] * (wait.ts <= each.ts + each.dur)


def test_devices_have_nvmls_numbers_by_their_uuids(session, nvidia):
    nvidia.values.write({"count": 3} | nvidia_gpu(1, mig=1) | nvidia_gpu(2))
    for index, folder in enumerate("ab"):
        uuid = f"MIG-0000000{folder}-1111-2222-3333-444455556666"
        nvidia.values.write({f"1/instance{index}": folder, f"{folder}/uuid": uuid})
        nvidia.values.write({f"{folder}/name": "1g.10gb", f"{folder}/memory": "9 0 1"})
    steps = "init ready " + " ".join(f"device={i} kernel=on_{i} launch=5 sync" for i in range(3))
    # The last has an address that NVML does not know, as in a virtual machine.
    service = start_service(session, steps, STANDIN_DEVICES="2:3d b:3c 0:77")
    gpuobs = nvidia.attach(service, *TIMED)
    nvidia.values.wait_read("b/memory", times=2)
    service.go()
    trace = whole_trace(session, gpuobs.finish())
    devices = device_trace.devices(trace)
    assert len(devices) == 5
    assert [(each.name, devices[each.args["device"]][2][:8]) for each in device_work(trace)] == [
        ("on_0", "00000002"),
        ("on_1", "0000000b"),
        ("on_2", "00000000"),
    ]


def test_a_service_wakes_and_sleeps_and_leaves_cupti_to_others(session):
    timed, untimed = "ready launch=30 upload=8 sync", "ready launch=20 sync cupti"
    steps = f"init kernel=_Z4latePf {untimed} {timed} {untimed} {timed} {untimed}"
    steps += f" profile launch=20 end_profile {timed} {untimed} ready"
    service = start_service(session, steps)
    assert "cupti none" in run_until_ready(service)
    # A real CUPTI gives wrong times after each needless registration of its clock.
    for clocks in (1, 1, 3):
        gpuobs, output = record_until_ready(session, service)
        trace = whole_trace(session, gpuobs)
        checked_work(trace, output)
        [(launch, _)] = launches_with_work(trace)
        assert (launch.args["kernel"], launch.args["name_source"]) == ("late(float*)", "agent")
        assert f"cupti {DORMANT} clocks={clocks}\n" in run_until_ready(service)


def test_without_the_option_the_agent_sleeps_on_and_the_name_is_unknown(session):
    service = start_service(session, "init kernel=late ready launch=30 sync cupti")
    session.record_rest(service)
    trace = session.trace()
    assert ["kernel" in launch.args for launch in trace.calls("launch")] == [False]
    assert device_work(trace) == [] and "cupti none" in service.stdout


def test_it_goes_dormant_when_gpuobs_is_killed(session):
    steps = "init kernel=k ready launch=5 cupti ready await_no_subscriber=20000000 cupti"
    service = start_service(session, f"{steps} ready launch=7 sync ready")
    gpuobs = session.attach(service, *TIMED)
    assert "subscribers=1 callbacks=10 activities=4" in run_until_ready(service)
    gpuobs.stop(signal.SIGKILL, -signal.SIGKILL)
    assert DORMANT in run_until_ready(service)
    gpuobs, output = record_until_ready(session, service)
    checked_work(whole_trace(session, gpuobs), output)


def test_a_hung_kernel_is_a_gap_and_holds_no_other_work_back(session):
    steps = f"init ready kernel=hangs launch={HUNG} stream=1 kernel=k launch=5 launch=6 sync"
    service = start_service(session, f"{steps} ready cupti ready")
    gpuobs, output = record_until_ready(session, service)
    trace = session.trace()
    assert_is_true(device_work(trace), true_work(output)[1:])
    [gap], hung = device_gaps(trace), trace.calls("launch")[0]
    assert hung.ts <= gap.ts <= hung.ts + hung.dur
    assert "submitted, but without device times: 1\n" in gpuobs.stderr
    assert DORMANT in run_until_ready(service)


def test_exit_hands_over_what_is_still_in_buffers_and_a_forked_child_does_not(session):
    steps = f"init kernel=k launch=5 sync stream=1 launch={HUNG} fork stream=2 launch=6 sync"
    gpuobs = record(session, steps)
    trace = session.trace()
    truth = true_work(gpuobs.stdout)
    assert_is_true(device_work(trace), [truth[0], truth[2]])
    assert gap_reasons(trace) == ["none were reported for some work"]
    assert warnings_but_overhead(gpuobs) == []


def test_the_programs_own_cupti_comes_before_the_toolkits(session, no_other_cupti_12):
    toolkit = session.folder / "toolkit/extras/CUPTI/lib64"
    toolkit.mkdir(parents=True)
    shutil.copy(standin_cupti(12), toolkit)
    # As PyTorch once did, under a name of its own.
    own = Path(shutil.copy(standin_cupti(12), session.folder / "libcupti-0123abcd.so.12"))
    variables = DRIVER_12 | {"CUDA_HOME": str(session.folder / "toolkit")}
    for load, wanted in [(f"load={own}", own), ("", toolkit / "libcupti.so.12")]:
        steps = f"init {load} kernel=k ready launch=5 sync ready"
        service = start_service(session, steps, **variables)
        gpuobs, output = record_until_ready(session, service)
        checked_work(whole_trace(session, gpuobs), output)
        maps = Path(f"/proc/{service.pid}/maps").read_text()
        assert set(re.findall(r"/\S*libcupti\S*", maps)) == {str(wanted)}


def assert_only_calls_are_recorded(session, gpuobs, why):
    trace = session.trace()
    [launch], [gap], [warning] = trace.calls("launch"), device_gaps(trace), warnings(gpuobs)
    assert why in warning and why in gap.args["reason"] and gap.ts <= launch.ts
    assert launch.name == "k" and device_work(trace) == []


def test_a_cupti_that_is_too_new_for_the_driver_is_as_none(session, no_other_cupti_12):
    gpuobs = record(session, "init kernel=k launch=5 sync cupti", **DRIVER_12)
    assert_only_calls_are_recorded(session, gpuobs, "libcupti.so.12 or .13 was not found")
    assert "cupti none" in gpuobs.stdout


@pytest.mark.parametrize("version", ["17", "140000"])
def test_a_cupti_of_an_unknown_version_is_left_alone(session, version):
    gpuobs = record(session, "init kernel=k launch=5 sync cupti", STANDIN_CUPTI_VERSION=version)
    assert_only_calls_are_recorded(session, gpuobs, f"its CUPTI has version {version},")
    assert f"{DORMANT} clocks=0" in gpuobs.stdout


def test_another_profiler_keeps_cupti(session):
    steps = f"load={standin_cupti(13)} init kernel=k launch=5 sync cupti"
    gpuobs = record(session, steps, CUDA_INJECTION64_PATH=str(HOLDER))
    assert_only_calls_are_recorded(session, gpuobs, "another profiler holds CUPTI")
    assert "injected with CUPTI" in gpuobs.stdout
    assert "subscribers=1 callbacks=0 activities=0 buffers=0 clocks=0" in gpuobs.stdout


def test_the_users_own_injection_still_runs(session):
    gpuobs = record(session, "init kernel=k launch=5 sync", CUDA_INJECTION64_PATH=str(HOLDER))
    assert gpuobs.stdout.count("injected alone") == 1
    checked_work(whole_trace(session, gpuobs), gpuobs.stdout)


def test_records_that_cupti_drops_are_counted(session):
    gpuobs = record(session, "init kernel=k launch=1 drop=2 launch=2 launch=3 launch=4 sync")
    trace = session.trace(may_have_losses=True)
    assert [each.dur for each in device_work(trace)] == [1000, 4000]
    assert "lost: 2 records of the agent" in gpuobs.stderr
    assert "records of the agent were lost" in gap_reasons(trace)
