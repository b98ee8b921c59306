"""With `-n 2 --dist loadgroup`, the tests run in two lanes, each of them serial.

The second has the tests in QEMU, which share their guests, and then a share of the others. A
wedged process holds up every gpuobs on its kernel, so the first lane does those tests while the
second is in QEMU.
"""
import fcntl
from pathlib import Path

import pytest

from tools.session import BUILD

VM_TESTS = Path(__file__).resolve().parents[1] / "vm"
AFTER_QEMU = """ascend ascend_calls collectives config convert cut_and_merge failing_devices graphs
    html_page kineto_damage kineto_in kineto_out level_zero native_stacks nvml perf_script
    perf_script_tools pprof probe_tables programs pytorch_report ranges real_runtimes report
    result_names sysfs_devices trace_converted trace_host vendor_libraries""".split()
WEDGING = "labels late_names no_harm sample stuck visible_devices".split()


def is_in_a_lane(config):
    return hasattr(config, "workerinput")


def is_among(item, topics):
    return item.path.stem.removeprefix("test_") in topics


def is_in_qemu(item):
    return item.path.resolve().is_relative_to(VM_TESTS)


def runs_alone(item):
    return item.get_closest_marker("alone") is not None


# Before xdist's own hook, which reads the groups.
@pytest.hookimpl(hookwrapper=True)
def pytest_collection_modifyitems(config, items):
    if not is_in_a_lane(config):
        yield
        return
    for item in items:
        is_second = is_in_qemu(item) or is_among(item, AFTER_QEMU)
        item.add_marker(pytest.mark.xdist_group("second" if is_second else "first"))
    yield
    # One that runs alone comes last, when the other lane may have finished.
    items.sort(
        key=lambda item: (runs_alone(item), not (is_in_qemu(item) or is_among(item, WEDGING)))
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """In .ci/run, each linter shares the machine's lock too."""
    with open(BUILD / "gate.lock", "a") as gate, open(BUILD / "machine.lock", "a") as machine:
        # Whoever waits for the machine holds the gate, so that the other lane cannot overtake.
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(machine, fcntl.LOCK_EX if runs_alone(item) else fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_UN)
        yield
