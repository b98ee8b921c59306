"""The agent on older kernels and on arm64, over the stand-ins for CUDA and CUPTI."""
import pytest

from conftest import skip_outside_ci
from e2e.test_agent_ranges import EACH
from e2e.test_ranges import tree
from tools.device_times import TIMED, gap_reasons, launches_with_work
from vm.conftest import guest_of
from vm.guest_session import quoted
from vm.machine import ARM64, SERIES


@pytest.fixture(params=[*SERIES, ARM64])
def guest(request, machines, session):
    yield from guest_of(machines, request.param, session)


def test_a_service_is_woken_for_kernels_and_ranges(guest):
    built = guest.machine.board.build / "tests"
    streams, ranges = built / "workloads/cuda_streams", built / "workloads/nvtx_steps"
    if not streams.exists() or not ranges.exists():
        skip_outside_ci("the headers of CUPTI and NVTX are not installed")
    steps = "init kernel=scale ready launch=700 launch=40 sleep=9000"
    guest.run(
        f"""
        export $($GPUOBS env) LD_LIBRARY_PATH={quoted(built / "standins/cupti-13")}
        start_named streams {quoted(streams)} {steps}
        start_named ranges {quoted(ranges)} register ready each
        start_gpuobs --pid $pids {quoted(*guest.options, *TIMED, "--stacks", "none")}
        run_named streams
        run_named ranges
        finish_gpuobs""",
        timeout_s=300,
    )
    trace = guest.trace()
    assert [(work.name, work.dur) for _, work in launches_with_work(trace)] == [
        ("scale", 700_000),
        ("scale", 40_000),
    ]
    assert tree(trace)[2:] == EACH and gap_reasons(trace) == []
